#include "runner/python.h"

#include <fnmatch.h>
#include <stdio.h>

#include "runner/slot.h"

enum { MOST_WORKSPACES = 64 };

afz_python *afz_python_host;

static const afz_backend *lender;
static afz_slot workspaces[MOST_WORKSPACES];

void *afz_python_workspace(int index, int64_t bytes) {
    afz_error error;
    if (index >= MOST_WORKSPACES || !afz_slot_fit(&workspaces[index], lender, bytes, &error))
        return NULL;
    return workspaces[index].base + workspaces[index].capacity - bytes;
}

void afz_python_lend_from(const afz_backend *backend) {
    lender = backend;
}

void afz_python_trim(void) {
    for (int i = 0; i < MOST_WORKSPACES; i++) afz_slot_trim(&workspaces[i], lender);
}

void afz_python_verdict(afz_result *result) {
    const afz_python *host = afz_python_host;
    for (int kind = AFZ_NO_KIND + 1; kind < AFZ_KINDS; kind++)
        if (strcmp(host->outcome, afz_kind_names[kind]) == 0) {
            afz_result_fail(result, kind, "%s", host->detail);
            return;
        }
    afz_result_decline(result, "%s", host->detail);
}

bool afz_selector_is_python(const char *selector) {
    return fnmatch("@(torch|*.py)?(:*([!:]))", selector, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}
