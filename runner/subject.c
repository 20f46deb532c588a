#include "runner/subject.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "core/words.h"
#include "runner/models.h"
#include "runner/python.h"

typedef const afz_kernel *kernel_list(int index);

bool afz_subject_make(afz_subject *subject, const afz_declared *declared, const char *contract,
                      afz_error *error) {
    afz_declared *d = &subject->declared;
    *d = *declared;
    if (contract &&
        snprintf(d->contract, sizeof d->contract, "%s", contract) >= (int)sizeof d->contract)
        return afz_fail(error, "a contract has at most %zu characters", sizeof d->contract - 1);
    if (afz_contract_parse(&subject->contract, d->contract, error) &&
        afz_conventions_parse(&subject->conventions, d->conventions, error) &&
        afz_domain_declare(&subject->domain, d->formats, d->features, d->domain,
                           subject->conventions.domain, d->alignment, error))
        return true;
    return afz_fail(error, "%s: %s", d->name, error->text);
}

static bool is_like(const char *text, const char *pattern) {
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* Splits `plugin.so[:name]`. Leaves `path` empty if the selector is a built-in's name, which has
 * no dot. No kernel's name has a colon, but a path may. */
static const char *split_selector(char path[AFZ_NAME_SIZE], const char *selector) {
    struct stat file;
    const bool is_file = stat(selector, &file) == 0 && S_ISREG(file.st_mode);
    const char *colon = is_file ? NULL : strrchr(selector, ':');
    const bool plugin = colon || afz_python_host || is_like(selector, "@(*.*|/*)");
    const size_t length = colon ? (size_t)(colon - selector) : strlen(selector);
    snprintf(path, AFZ_NAME_SIZE, "%.*s", plugin ? (int)length : 0, selector);
    return plugin ? selector + length + (colon != NULL) : selector;
}

static kernel_list *load_python(const char *path, afz_error *error) {
    if (afz_python_host->load(path) == 0) return afz_python_host->list;
    afz_error_set(error, "%s", afz_python_host->detail);
    return NULL;
}

static kernel_list *load_plugin(const char *path, afz_error *error) {
    if (afz_python_host) return load_python(path, error);
    if (is_like(path, "*.@(c|cc|cpp|cu)")) {
        afz_error_set(error, "%s is source code; build it into a shared library, and name that",
                      path);
        return NULL;
    }
    char file[AFZ_NAME_SIZE + 2];
    snprintf(file, sizeof file, "%s%s", strchr(path, '/') ? "" : "./", path);
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    kernel_list *list = library ? (kernel_list *)dlsym(library, "afz_plugin_kernel") : NULL;
    if (!library)
        afz_error_set(error, "cannot load the plugin %s", dlerror());
    else if (!list)
        afz_error_set(error, "%s is not a plugin: it does not export afz_plugin_kernel", path);
    return list;
}

static bool is_name(const char *name) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,=/";
    return name && *name && strlen(name) <= 100 && strspn(name, allowed) == strlen(name);
}

/* Fields past the kernel's own size read as zero. Those past ours must be zero, or it relies on
 * something that this version does not know. */
static bool copy_kernel(afz_kernel *kernel, const afz_kernel *given, afz_error *error) {
    if (given->version != AFZ_INTERFACE_VERSION)
        return afz_fail(error, "it is built for interface version %u, and this is version %d",
                        given->version, AFZ_INTERFACE_VERSION);
    if (given->size < offsetof(afz_kernel, launch) + sizeof given->launch || given->size > 4096)
        return afz_fail(error, "a kernel's size is %u, not sizeof(afz_kernel)", given->size);
    for (size_t at = sizeof *kernel; at < given->size; at++)
        if (((const char *)given)[at])
            return afz_fail(error, "it makes declarations that need a later version of attnfuzz");
    *kernel = (afz_kernel){0};
    memcpy(kernel, given, (size_t)afz_imin(given->size, sizeof *kernel));
    if (!is_name(kernel->name))
        return afz_fail(error, "a kernel needs a name of 1 to 100 letters, digits and _-+.,=/");
    if (!kernel->launch) return afz_fail(error, "%s has no launch function", kernel->name);
    if (kernel->device != AFZ_CPU && kernel->device != AFZ_CUDA)
        return afz_fail(error, "%s has an unknown device", kernel->name);
    if (kernel->workspace_policy < 0 || kernel->workspace_policy > AFZ_WORKSPACE_ZERO_EACH)
        return afz_fail(error, "%s has an unknown workspace policy", kernel->name);
    return true;
}

#define COPY_WORDS(field)                                                                          \
    (snprintf(d->field, sizeof d->field, "%s", k->field ? k->field : "") < (int)sizeof d->field || \
     afz_fail(error, "the %s of %s pass %zu characters", #field, k->name, sizeof d->field - 1))

static bool declare(afz_declared *d, const afz_kernel *k, afz_error *error) {
    *d = (afz_declared){.device = k->device, .alignment = k->alignment, .variant = -1};
    for (; k->variants && k->variants[d->variant_count].name; d->variant_count++)
        if (!is_name(k->variants[d->variant_count].name))
            return afz_fail(error,
                            "a variant of %s has a name that is not letters, digits and _-+.,=/",
                            k->name);
    snprintf(d->summary, sizeof d->summary, "%s", k->summary ? k->summary : "");
    if (!(COPY_WORDS(formats) && COPY_WORDS(features) && COPY_WORDS(domain) &&
          COPY_WORDS(conventions) && COPY_WORDS(contract)))
        return false;
    if (!d->contract[0]) snprintf(d->contract, sizeof d->contract, "flash");
    return true;
}

/* A second kernel of one name could not be selected, and would go untested. */
static bool is_new(const afz_declared *declared, int index, size_t prefix, afz_error *error) {
    for (int i = 0; i < index; i++)
        if (strcmp(declared[i].name, declared[index].name) == 0)
            return afz_fail(error,
                            "it lists %s twice; names must differ, and afz_plugin_kernel must end "
                            "with NULL",
                            declared[i].name + prefix);
    return true;
}

/* Lists each kernel under its bare name, and then its variants. Returns how many, or -1. */
static int list_all(afz_declared *declared, afz_kernel *kernels, kernel_list *list,
                    const char *prefix, afz_error *error) {
    int count = 0;
    for (int index = 0; list(index); index++) {
        afz_kernel kernel;
        afz_declared bare;
        if (!copy_kernel(&kernel, list(index), error) || !declare(&bare, &kernel, error)) return -1;
        if (count + bare.variant_count >= AFZ_MAX_SUBJECTS) {
            afz_error_set(error,
                          "it lists more than %d kernels and variants; does "
                          "afz_plugin_kernel end with NULL?",
                          AFZ_MAX_SUBJECTS);
            return -1;
        }
        for (int variant = -1; variant < bare.variant_count; variant++, count++) {
            kernels[count] = kernel;
            declared[count] = bare;
            declared[count].variant = variant;
            afz_append(declared[count].name, AFZ_NAME_SIZE, "%s%s%s%s", prefix, kernel.name,
                       variant < 0 ? "" : "/", variant < 0 ? "" : kernel.variants[variant].name);
            if (!is_new(declared, count, strlen(prefix), error)) return -1;
        }
    }
    return count;
}

static void suggest(const afz_declared *declared, int count, size_t prefix, const char *pattern,
                    afz_error *error) {
    const char *names[AFZ_MAX_SUBJECTS + 1] = {NULL};
    for (int i = 0; i < count; i++) names[i] = declared[i].name + prefix;
    afz_name_require(names, pattern, "kernel", error);
#ifndef AFZ_HAVE_CUDA
    if (!prefix) afz_append(error->text, sizeof error->text, " (this build has no GPU kernels)");
#endif
}

/* A whole plugin means each variant, and each kernel that has none. So does the name of a Python
 * kernel, which cannot choose among its variants. */
static bool is_selected(const afz_declared *declared, const afz_kernel *kernel, size_t prefix,
                        const char *pattern) {
    const bool leaf = declared->variant >= 0 || declared->variant_count == 0;
    const bool named = is_like(declared->name + prefix, pattern);
    if (prefix && !*pattern) return leaf;
    return afz_python_host ? leaf && (named || is_like(kernel->name, pattern)) : named;
}

static bool select_model(afz_declared *declared, afz_kernel *kernel, const char *selector,
                         afz_error *error) {
    const afz_kernel *model = afz_model_load(afz_model_path(selector), error);
    if (!model || !declare(declared, model, error)) return false;
    snprintf(declared->name, sizeof declared->name, "%s", selector);
    *kernel = *model;
    return true;
}

int afz_kernels_select(afz_declared *declared, afz_kernel *kernels, const char *selector,
                       afz_error *error) {
    if (afz_model_path(selector)) return select_model(declared, kernels, selector, error);
    char path[AFZ_NAME_SIZE];
    const char *pattern = split_selector(path, selector);
    kernel_list *list = path[0] ? load_plugin(path, error) : afz_shipped_kernel;
    if (!list) return 0;
    char prefix[AFZ_NAME_SIZE] = "";
    if (path[0]) afz_append(prefix, sizeof prefix, "%s:", path);
    const int all = list_all(declared, kernels, list, prefix, error);
    if (all <= 0) {
        afz_error_set(error, "%s: %s", path, all ? error->text : "it lists no kernel");
        return 0;
    }
    int count = 0;
    for (int i = 0; i < all; i++) {
        if (!is_selected(&declared[i], &kernels[i], strlen(prefix), pattern)) continue;
        declared[count] = declared[i];
        kernels[count++] = kernels[i];
    }
    if (!count) suggest(declared, all, strlen(prefix), pattern, error);
    return count;
}
