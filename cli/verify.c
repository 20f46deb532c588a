#include "cli/run.h"

static bool judge_file(afz_trial_record *record, afz_case *c, const afz_options *o,
                       afz_error *error) {
    char words[AFZ_WORDS_SIZE];
    int used = 1;
    if (o->operand_count == 0)
        return afz_fail(error, "verify needs a safetensors file, or a folder of .npy files");
    if (!afz_operands_join(words, o, &used, error)) return false;
    if (used < o->operand_count)
        return afz_fail(error, "verify takes one file, and '%s' is not key=value",
                        o->operands[used]);
    const afz_verify_options options = afz_options_verifying(o);
    return afz_verify(&record->result, c, o->operands[0], words, &options, error);
}

static int verify(const afz_options *options) {
    afz_run run = {.options = options};
    afz_error error;
    afz_case c;
    char text[AFZ_CASE_TEXT];
    afz_trial_record record = {.case_text = text, .contract = options->contract};
    bool fine = judge_file(&record, &c, options, &error) && afz_run_open(&run, &error);
    if (fine) {
        afz_case_format(text, &c);
        record.kernel = options->operands[0];
        if (record.result.verdict == AFZ_FAIL)
            record.signature = afz_kind_names[record.result.kind];
        fine = afz_folder_add(&run.folder, &record, &error);
    }
    return afz_run_end(&run, fine ? NULL : &error);
}

const afz_command afz_verify_command = {
    .name = "verify",
    .summary = "judge an output that was computed elsewhere and saved",
    .options = " output resume contract conventions arch oracle min-judged ",
    .usage = "TENSORS [key=value]...",
    .examples = "  attnfuzz verify layer3.safetensors causal=1\n"
                "  attnfuzz verify arrays/ layout=bshd nk=900,512 --contract 'flash scaled_q'\n",
    .run = verify,
};
