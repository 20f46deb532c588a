/* The program is the library's command line, so that a Python worker runs the very same code. */
#include "cli/cli.h"

int main(int argc, char **argv) {
    return afz_main(argc, argv, &afz_linked_libfuzzer);
}
