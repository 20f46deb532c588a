#include "runner/lent.h"

#include <fenv.h>

#include "core/files/dlpack.h"
#include "core/files/safetensors.h"
#include "core/record.h"
#include "runner/verify_parts.h"

static bool borrow(afz_saved *saved, const afz_lent *tensors, afz_error *error) {
    for (const afz_lent *t = tensors; t->name; t++) {
        afz_array array;
        if (!afz_dlpack_read(&array, t->dl_tensor, error))
            return afz_fail(error, "%s %s", t->name, error->text);
        if (!afz_saved_add(saved, t->name, &array, error)) return false;
    }
    return true;
}

/* The caller may flush subnormals, in the threads that it shares with us too, and the oracle's
 * proofs need the default mode. */
static void swap_modes(bool entering) {
    static _Thread_local femode_t callers;
#pragma omp parallel
    {
        if (entering) fegetmode(&callers);
        fesetmode(entering ? FE_DFL_MODE : &callers);
    }
}

char *afz_python_verify(const afz_lent *tensors, const char *words, const char *contract,
                        const char *conventions, const char *arch, afz_error *error) {
    afz_profile profile;
    if (arch && !afz_profile_load(&profile, arch, error)) return NULL;
    const afz_verify_options options = {contract, conventions, arch ? &profile : NULL,
                                        AFZ_TIER_CPU};
    char text[AFZ_CASE_TEXT];
    afz_trial_record record = {.kernel = "", .case_text = text};
    afz_verifying v = {0};
    afz_case c;
    swap_modes(true);
    const bool judged = borrow(&v.saved, tensors, error) &&
                        afz_verify_arrays(&record.result, &c, &v, words, &options, error);
    swap_modes(false);
    afz_verify_close(&v);
    if (!judged) return NULL;
    afz_case_format(text, &c);
    char *line = afz_trial_record_line(&record);
    if (!line) afz_error_set(error, "out of memory");
    return line;
}

bool afz_python_save(const afz_lent *tensors, const char *path, const char *words,
                     afz_error *error) {
    afz_saved saved = {0};
    if (!borrow(&saved, tensors, error)) return false;
    afz_named_array arrays[AFZ_ROLES];
    int count = 0;
    for (int size = sizeof(double); size > 0; size /= 2)
        for (int role = 0; role < AFZ_ROLES; role++)
            if (saved.arrays[role].size == size)
                arrays[count++] = (afz_named_array){afz_role_names[role], saved.arrays[role]};
    const char *const metadata[] = {afz_saved_text_names[AFZ_SAVED_CASE], words, NULL};
    return afz_safetensors_write(path, arrays, count, metadata, error);
}
