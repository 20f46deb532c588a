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

/* The program, the machine and the seed; and the warning on a torn file. Both hold users' text. */
afz_phrase afz_run_words(const afz_run_record *run);
afz_phrase afz_torn_words(const char *run);

/* Each is "-" for what was not measured. */
afz_phrase afz_ratio_words(double x, bool measured);
afz_phrase afz_error_words(double error);
afz_phrase afz_bias_words(double ulps);
afz_phrase afz_time_words(double us);

/* The worst error over limit of each gradient, as in "dq 0.41, dk 0.38". */
afz_phrase afz_gradient_words(const afz_account *account);

enum { AFZ_PERCENTILES = 6 };

typedef struct afz_percentile {
    const char *name;
    double share;
} afz_percentile;

extern const afz_percentile afz_percentiles[AFZ_PERCENTILES];

/* What an element in a bin is at most, as in "<=1/4". */
afz_phrase afz_bin_bound(int bin, int bin_of_one);

enum { AFZ_CELLS = 5, AFZ_WORST_CELL = 3, AFZ_LARGEST_CELL = 2 };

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

typedef enum afz_standing { AFZ_CLEAN, AFZ_FAULTY, AFZ_EXCUSED, AFZ_UNJUDGED } afz_standing;

afz_standing afz_kernel_standing(const afz_kernel_summary *kernel);
afz_phrase afz_kernel_verdict(const afz_kernel_summary *kernel);
afz_phrase afz_summary_headline(const afz_summary *summary);

#endif
