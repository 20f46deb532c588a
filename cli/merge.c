#include "fuzz/merge/merge.h"
#include "cli/run.h"

static int merge(const afz_options *options) {
    afz_run run = {.options = options};
    afz_error error = {"merge needs the folders of some runs"};
    afz_merge *m = options->operand_count ? afz_merge_read((const char *const *)options->operands,
                                                           options->operand_count, &error)
                                          : NULL;
    if (!m) return afz_complain(&error);
    const afz_run_record *header = afz_merge_header(m);
    const bool fine =
        afz_run_open_as(&run, header, &error) && afz_merge_write(m, &run.folder, &error);
    if (fine) afz_folder_mark_finished(&run.folder);
    int status = afz_run_end(&run, fine ? NULL : &error);
    if (fine && header->missing) {
        afz_error_set(&error, "%s", header->missing);
        afz_complain(&error);
        if (status == AFZ_EXIT_CLEAN) status = AFZ_EXIT_ERROR;
    }
    afz_merge_free(m);
    return status;
}

const afz_command afz_merge_command = {
    .name = "merge",
    .summary = "make one run of several, such as shards, with each finding once",
    .options = " output min-judged ",
    .usage = "RUN... [-o RUN]",
    .examples = "  attnfuzz merge shard-* -o all\n",
    .run = merge,
};
