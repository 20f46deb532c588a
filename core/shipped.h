/* The files that come with the program, in a checkout, a bundle, a wheel or an installation. */
#ifndef AFZ_CORE_SHIPPED_H
#define AFZ_CORE_SHIPPED_H

#include <limits.h>

#include "core/base.h"

/* `name` is a path from the checkout's root. If it is nowhere, `path` is where it should be. */
bool afz_shipped_find(char path[PATH_MAX], const char *name);

#endif
