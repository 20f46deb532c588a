#include "runner/captured.h"

#include <ctype.h>
#include <stdlib.h>

#include "core/words.h"
#include "runner/verify_parts.h"

/* A path stays one word of a case, and of a shell's command. */
static bool escape(char escaped[AFZ_TENSORS_PATH], const char *path, afz_error *error) {
    char text[AFZ_TENSORS_PATH + 1] = "";
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        afz_append(text, sizeof text, isalnum(*at) || strchr("/._+-", *at) ? "%c" : "%%%02X", *at);
    return memccpy(escaped, text, 0, AFZ_TENSORS_PATH) ||
           afz_fail(error, "its path is longer than %d characters", AFZ_TENSORS_PATH - 1);
}

static void unescape(char *path, const char *at) {
    for (; *at; path++) {
        const bool coded =
            *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        *path = (char)(coded ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        at += coded ? 3 : 1;
    }
    *path = '\0';
}

/* Whether the key changes no more than where the kernel finds the values, or how it is launched. */
static bool is_free(const afz_key *key, const afz_case *c) {
    static const char *const names[] = {
        "out_dtype spare packed page pages table pool qkv busy_stream repeats seed", NULL};
    static const char *const endings[] = {"_layout _gap _offset", NULL};
    const char *ending = strrchr(key->name, '_');
    if (key == AFZ_KEY(top_left)) return memcmp(&c->nq, &c->nk, sizeof c->nq) == 0;
    return afz_name_find(names, key->name) == 0 || (ending && afz_name_find(endings, ending) == 0);
}

/* Saved outputs and gradients are of no use here. An `out` with the right shape completes the
 * description. */
static void replace_outputs(afz_saved *saved) {
    afz_array *out = &saved->arrays[AFZ_OUT];
    const afz_array *v = &saved->arrays[AFZ_V];
    *out = saved->arrays[AFZ_Q];
    if (out->axes && v->axes) out->shape[out->axes - 1] = v->shape[v->axes - 1];
    memset(out->stride, 0, sizeof out->stride);
    for (int role = AFZ_LSE; role < AFZ_ROLES; role++)
        if (role == AFZ_LSE || role >= AFZ_GRAD_OUT) saved->arrays[role] = (afz_array){0};
}

static bool describe(afz_case *c, afz_verifying *v, const char *path, afz_error *error) {
    if (!afz_saved_open(&v->saved, path, error) || !afz_saved_require(&v->saved, AFZ_V, error))
        return false;
    replace_outputs(&v->saved);
    afz_case noted;
    if (!afz_verify_describe(c, v, NULL, NULL, error) ||
        !afz_case_parse(&noted, NULL, v->saved.texts[AFZ_SAVED_CASE], error))
        return false;
    v->saved.arrays[AFZ_OUT].data = NULL;
    c->out_dtype = (int64_t)afz_key_default(AFZ_KEY(out_dtype), c);
    for (int role = AFZ_Q; role <= AFZ_V; role++) c->layout[role].order = noted.layout[role].order;
    /* Models spell the default scale out, and a kernel need not declare `scale` for that. */
    const float scale = afz_case_scale(c);
    c->scale = NAN;
    if (afz_case_scale(c) != scale) c->scale = scale;
    return true;
}

bool afz_captured_case(afz_case *c, const char *path, afz_error *error) {
    afz_verifying v = {0};
    const bool ok = describe(c, &v, path, error) && escape(c->tensors, path, error);
    afz_verify_close(&v);
    return ok || afz_fail(error, "%.120s: %s", path, error->text);
}

void afz_captured_fit(afz_case *c, const afz_domain *domain) {
    afz_case fitted = *c;
    afz_case placed = *c;
    afz_error why;
    if (!afz_domain_fit(&fitted, domain, &why) || fitted.pages == AFZ_PAGES_SHARED) return;
    for (const afz_key *key = afz_keys; key->name; key++)
        for (int i = 0; is_free(key, c) && i < key->count; i++)
            afz_key_put(key, &placed, i,
                        afz_key_is_default(key, &fitted) ? afz_key_default(key, c)
                                                         : afz_key_get(key, &fitted, i));
    afz_case_settle(&placed);
    if (afz_case_check(&placed, &why)) *c = placed;
}

static bool agrees(const afz_case *c, const afz_case *in_file, afz_error *error) {
    for (const afz_key *key = afz_keys; key->name; key++) {
        if (is_free(key, c) || afz_key_equal(key, c, in_file)) continue;
        char word[80] = "";
        afz_key_format(word, sizeof word, key, in_file);
        return afz_fail(error, "the case contradicts the file, which has %s", word);
    }
    return c->pages != AFZ_PAGES_SHARED || afz_fail(error, "saved entries share no pages");
}

/* Adds the outputs. Sinks, slopes and descales, which a file may broadcast or leave out, get the
 * form that the case gives them. */
static bool complete(afz_problem *p, const afz_case *c, afz_error *error) {
    afz_problem wanted;
    afz_case_problem(&wanted, c);
    for (int role = AFZ_OUT; role < AFZ_GRAD_OUT; role++) {
        afz_tensor *loaded = afz_problem_tensor(p, role);
        afz_tensor t = *afz_problem_tensor(&wanted, role);
        if (!t.shape[0] || role == AFZ_MASK || role == AFZ_BIAS) continue;
        t.data = calloc((size_t)afz_tensor_bytes(&t), 1);
        if (!t.data) return afz_fail(error, "out of memory for %s", afz_role_names[role]);
        for (int64_t b = 0; role > AFZ_LSE && b < t.shape[0]; b++)
            for (int64_t h = 0; h < t.shape[1]; h++)
                ((float *)t.data)[afz_tensor_row(&t, b, h, 0)] =
                    (float)afz_tensor_scalar(loaded, b, h, 1);
        free(loaded->data);
        *loaded = t;
    }
    return true;
}

bool afz_inputs_get(afz_inputs *inputs, const afz_case *c, afz_error *error) {
    if (!*c->tensors) return afz_inputs_make(inputs, c, error);
    char path[AFZ_TENSORS_PATH];
    afz_verifying v = {0};
    afz_case in_file;
    unescape(path, c->tensors);
    *inputs = (afz_inputs){.source.problem = &inputs->problem};
    const bool ok = describe(&in_file, &v, path, error) && agrees(c, &in_file, error) &&
                    afz_verify_load_all(&inputs->problem, &v, c, error) &&
                    complete(&inputs->problem, c, error);
    afz_verify_close(&v);
    if (ok) return true;
    afz_inputs_free(inputs);
    *inputs = (afz_inputs){0};
    return afz_fail(error, "%.120s: %s", path, error->text);
}
