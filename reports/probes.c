#include "reports/probes.h"

#include "reports/remarks.h"

enum { MAX_PROBES = 8 };

bool afz_probes_add(afz_summary *summary, const afz_run_record *run) {
    if (!run->probe) return true;
    afz_probe_summary *probe =
        afz_list_item(&summary->probes, run->probe, sizeof *probe, MAX_PROBES);
    if (probe) probe->failed |= run->probe_failed;
    return probe;
}

int afz_probes_failed(const afz_summary *summary) {
    int failed = 0;
    AFZ_EACH (afz_probe_summary, probe, summary->probes) failed += probe->failed;
    return failed;
}

const char *afz_probe_title(const afz_probe_summary *probe) {
    return probe->failed ? "FAIL probe: the arithmetic is not the expected profile's"
                         : "probe: the arithmetic is the expected profile's";
}

void afz_probe_write(FILE *file, const afz_probe_summary *probe, int indent,
                     void (*put)(FILE *file, const char *text, size_t length)) {
    afz_note_write(file, &(afz_note){.text = probe->name, .style = AFZ_LISTING}, indent, put);
}
