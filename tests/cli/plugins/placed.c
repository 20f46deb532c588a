/* A sound kernel that says which process and GPU it has. With PLUGIN_STALL set to a folder's path,
 * the first process to make that folder waits in its first launch until the folder has gone. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "example.h"

static int launch(const afz_problem *p, void *stream) {
    static int launches;
    const char *gpu = getenv("CUDA_VISIBLE_DEVICES");
    const char *stall = getenv("PLUGIN_STALL");
    if (launches++ == 0) {
        printf("process %d has %s\n", (int)getpid(), gpu ? gpu : "all");
        if (stall && mkdir(stall, 0777) == 0)
            while (access(stall, F_OK) == 0) usleep(1000);
    }
    return example_kernel(0)->launch(p, stream);
}

const afz_kernel *afz_plugin_kernel(int index) {
    static afz_kernel kernel;
    kernel = *example_kernel(0);
    kernel.launch = launch;
    return index == 0 ? &kernel : NULL;
}
