/* The figures and phrases that all reports share, so that they never disagree. */
#ifndef AFZ_REPORTS_WORDS_H
#define AFZ_REPORTS_WORDS_H

#include "reports/summary.h"

/* Made of attnfuzz's own words and numbers. */
typedef struct afz_phrase {
    char text[200];
} afz_phrase;

AFZ_PRINTF(1) afz_phrase afz_phrase_of(const char *format, ...);

/* "1 case", "2 cases". */
afz_phrase afz_plural(int64_t count, const char *noun);

/* The bin that holds the element at this share of the way up; -1 if there is no element. */
int afz_bins_quantile(const uint64_t bins[AFZ_BINS], double share);

/* What an element in that bin is at most, as in "<=1/4". */
afz_phrase afz_bin_bound(int bin, int bin_of_one);

enum { AFZ_CELLS = 5, AFZ_WORST_CELL = 3 };

/* The figures of one row of a table, which follow its name. */
typedef struct afz_cells {
    afz_phrase at[AFZ_CELLS];
} afz_cells;

extern const afz_cells afz_verdict_heads, afz_error_heads, afz_timing_heads;

afz_cells afz_verdict_cells(const afz_tally *tally);
afz_cells afz_error_cells(const afz_tally *tally);
afz_cells afz_timing_cells(const afz_timing *timing);

/* What to bear in mind about a time; "" if nothing. */
afz_phrase afz_timing_marks(const afz_timed *timed);

/* A case without the `format=` that starts it. */
const char *afz_case_words(const char *case_text);

typedef enum afz_standing { AFZ_CLEAN, AFZ_FAULTY, AFZ_EXCUSED, AFZ_UNJUDGED } afz_standing;

afz_standing afz_kernel_standing(const afz_kernel_summary *kernel);
afz_phrase afz_kernel_verdict(const afz_kernel_summary *kernel);
afz_phrase afz_summary_headline(const afz_summary *summary);

/* One labelled line of a remark. Code must be shown as it is, in one piece. */
typedef struct afz_note {
    const char *label, *text;
    bool is_code;
} afz_note;

/* A failure, a known or fixed finding, or another thing that is said of a kernel. It points into
 * itself and into the summary. */
typedef struct afz_remark {
    const char *tag; /* FAIL, KNOWN, FIXED, ... */
    afz_standing standing;
    afz_phrase title, element, calls;
    afz_note notes[16];
    int count;
    const afz_finding *finding; /* or NULL */
} afz_remark;

typedef void afz_remark_writer(FILE *file, const afz_kernel_summary *kernel,
                               const afz_remark *remark);

/* Writes each remark on a kernel; with `closest`, also its case that came nearest to the limit. */
void afz_remarks_write(FILE *file, const afz_kernel_summary *kernel, bool closest,
                       afz_remark_writer *write);

#endif
