#include "runner/survey.h"

#include <stdlib.h>

#include "oracle/survey.h"

void afz_survey_begin(afz_survey *survey, afz_trial *t) {
    const int64_t bytes = afz_survey_bytes(&t->exam.problem);
    afz_error unused;
    *survey = (afz_survey){.host = bytes ? malloc((size_t)bytes) : NULL};
    if (t->exam.tier != AFZ_TIER_GPU)
        afz_survey_attach(&t->exam, survey->host);
    else if (survey->host && afz_slot_fit(&survey->device, &t->runner->backend, bytes, &unused))
        afz_survey_attach(&t->exam, (double *)survey->device.base);
}

/* Points the tensor at a copy of it, to be freed; at nothing, if memory ran out. */
static bool fetch(afz_tensor *tensor, const afz_backend *backend) {
    const void *theirs = tensor->data;
    if (theirs) tensor->data = malloc((size_t)afz_tensor_bytes(tensor));
    if (tensor->data) backend->copy(tensor->data, theirs, afz_tensor_bytes(tensor));
    return tensor->data || !theirs;
}

static void map_on_host(const afz_survey *survey, const afz_trial *t) {
    const afz_backend *backend = &t->runner->backend;
    afz_exam exam = t->exam;
    const bool has_out = fetch(&exam.problem.out, backend);
    const bool has_lse = fetch(&exam.problem.lse, backend);
    if (survey->device.base)
        backend->copy(survey->host, survey->device.base, afz_survey_bytes(&exam.problem));
    afz_survey_attach(&exam, survey->host);
    afz_error unused;
    if (backend->wait(NULL, &unused) && has_out && has_lse) afz_survey_map(t->call.result, &exam);
    free(exam.problem.out.data);
    free(exam.problem.lse.data);
}

/* A launch that failed in another way was not scanned. */
void afz_survey_end(afz_survey *survey, afz_trial *t) {
    const afz_kind kind = t->call.result->kind;
    const bool scanned = !t->call.broken && kind != AFZ_OVERWRITE && kind < AFZ_ERROR;
    if (t->exam.exact && scanned) map_on_host(survey, t);
    afz_survey_attach(&t->exam, NULL);
    afz_slot_free(&survey->device, &t->runner->backend);
    free(survey->host);
}
