/* What is said of a kernel in words: its findings, and why nothing was judged. */
#ifndef AFZ_REPORTS_REMARKS_H
#define AFZ_REPORTS_REMARKS_H

#include "reports/words.h"

/* Prose may be folded. Code must be shown in one piece, and a listing line by line. */
typedef enum afz_note_style { AFZ_PROSE, AFZ_CODE, AFZ_LISTING } afz_note_style;

/* One labelled part of a remark. */
typedef struct afz_note {
    const char *label, *text;
    afz_note_style style;
} afz_note;

/* A failure, a known or fixed finding, or another thing that is said of a kernel. It points into
 * itself and into the summary. */
typedef struct afz_remark {
    const char *tag; /* FAIL, KNOWN, FIXED, ... */
    afz_standing standing;
    afz_phrase title, element, calls, extent;
    afz_note notes[16];
    int count;
    const afz_finding *finding; /* or NULL */
} afz_remark;

typedef void afz_remark_writer(void *state, const afz_kernel_summary *kernel,
                               const afz_remark *remark);

/* Writes each remark on a kernel's verdict; and the one on its case nearest to the limit. */
void afz_remarks_write(void *state, const afz_kernel_summary *kernel, afz_remark_writer *write);
void afz_closest_write(void *state, const afz_kernel_summary *kernel, afz_remark_writer *write);

/* Writes a note's text through `put`. A listing's later lines start with `indent` spaces. */
void afz_note_write(FILE *file, const afz_note *note, int indent,
                    void (*put)(FILE *file, const char *text, size_t length));

#endif
