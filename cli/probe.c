#include "cli/probe.h"

#include <stdio.h>

#include "core/words.h"
#include "runner/worker.h"

#define SAY(...) afz_append(report->text, sizeof report->text, __VA_ARGS__)

static void say_differences(afz_probe_report *report, const afz_probed *probed,
                            const afz_options *o) {
    char differences[AFZ_PROBE_TEXT] = "";
    const afz_profile *other = o->arch ? &o->profile : afz_probed_nearest(probed);
    const int count = afz_probed_compare(differences, probed, other);
    const bool fits = afz_probed_fits(probed);
    afz_error name; /* which cannot end the comment */
    afz_error_set(&name, "%s", other->name);
    SAY("\n");
    if (!fits) SAY("# NO PROFILE FITS all that was measured.\n");
    SAY("# It %s the %s profile, %s%s\n%s", count ? "DIFFERS from" : "agrees with",
        o->arch ? "expected" : "nearest known", name.text, count ? ":" : ".", differences);
    report->failed = !fits || (o->arch && count);
}

bool afz_probe_run(afz_probe_report *report, const afz_options *options, afz_error *error) {
    afz_worker_options worker = {.compile_timeout = options->compile_timeout};
    afz_profile *model = &worker.runner.profile;
    afz_probed probed;
    afz_machine machine;
    if (options->model && !afz_profile_load(model, options->model, error)) return false;
    if (!afz_worker_probe(&probed, &machine, &worker, error)) return false;
    afz_error target;
    afz_error_set(&target, options->model ? "the model of %s%s" : "%s, %s",
                  options->model ? model->name : machine.gpu, machine.driver);
    probed.profile.cards[0] = options->model ? model->cards[0] : machine.capability;
    *report = (afz_probe_report){0};
    SAY("# Measured by attnfuzz %s on %s.\n", AFZ_VERSION, target.text);
    afz_probed_append(report->text, &probed);
    say_differences(report, &probed, options);
    return true;
}

static int probe(const afz_options *options) {
    afz_probe_report report;
    afz_error error = {"probe takes no operands; --model NAME|FILE measures a profile's model"};
    if (options->operand_count || !afz_probe_run(&report, options, &error))
        return afz_complain(&error);
    fputs(report.text, stdout);
    if (options->output && !afz_text_save(options->output, report.text, &error))
        return afz_complain(&error);
    return report.failed ? AFZ_EXIT_FINDING : AFZ_EXIT_CLEAN;
}

const afz_command afz_probe_command = {
    .name = "probe",
    .summary = "measure this GPU's arithmetic, and write its profile",
    .options = " output arch model compile-timeout ",
    .usage = "[-o FILE] [--arch EXPECTED] [--model NAME|FILE]",
    .examples = "  attnfuzz probe -o card.profile\n"
                "  attnfuzz probe --arch hopper\n"
                "  attnfuzz probe --model proposal.profile\n",
    .run = probe,
};
