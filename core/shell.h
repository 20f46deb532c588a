/* Words of a command that a user is to paste into a shell. */
#ifndef AFZ_CORE_SHELL_H
#define AFZ_CORE_SHELL_H

#include "core/base.h"

/* Appends a space and `word`, quoted if a shell would not take it as it is. */
void afz_append_quoted(char *text, size_t size, const char *word);

#endif
