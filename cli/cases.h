/* The cases that check and bench are given, and their trials. */
#ifndef AFZ_CLI_CASES_H
#define AFZ_CLI_CASES_H

#include "cli/run.h"

typedef struct afz_listed {
    char *text;
    afz_key_set fixed; /* keys that fitting the case to a kernel's domain may not change */
    bool in_sequence, starts_sequence;
    bool timed; /* even where its list is not; only for a run with one worker */
} afz_listed;

typedef struct afz_case_list {
    afz_listed *of;
    int count, capacity;
} afz_case_list;

/* Words may sweep over ranges and sets, and only what they leave unsaid is fitted. */
bool afz_cases_words(afz_case_list *list, const char *words, afz_error *error);

/* The operands and --cases-from; with none of them, the folder `otherwise` of the corpus that ships
 * with the program. A file's case stays as it is, and a folder's cases are fitted. */
bool afz_cases_given(afz_case_list *list, const afz_options *options, const char *otherwise,
                     afz_error *error);

void afz_cases_free(afz_case_list *list);

/* The case as it is run on a kernel. Outside the domain, it is left for the kernel to decline. */
void afz_listed_case(afz_case *c, const afz_listed *listed, const afz_subject *subject);

/* Runs each distinct case on one kernel; on resuming, only those that the run lacks. */
bool afz_cases_run(const afz_case_list *list, afz_run *run, const afz_subject *subject, bool timed,
                   afz_error *error);

/* All of check or bench. */
int afz_cases_command(const afz_options *options, const char *otherwise, bool timed);

#endif
