/* The public interface of attnfuzz: all that a kernel's author includes. It links nothing. */
#ifndef ATTNFUZZ_ATTNFUZZ_H
#define ATTNFUZZ_ATTNFUZZ_H

#include "attnfuzz/formats.h"
#include "attnfuzz/kernel.h"

#endif
