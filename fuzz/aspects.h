/* The sides of a case, each with a change that aims at the places where kernels go wrong. */
#ifndef AFZ_FUZZ_ASPECTS_H
#define AFZ_FUZZ_ASPECTS_H

#include "core/domain.h"
#include "fuzz/random.h"

enum { AFZ_USUAL_LENGTH = 2100, AFZ_BSHD = 2 /* among the orders of a layout */ };

#define AFZ_BASIC SIZE_MAX

typedef struct afz_aspect {
    void (*change)(afz_case *c, afz_random *r);
    size_t key; /* that is put back to its default to undo it; AFZ_BASIC if every case has it */
    double weight;
    uint32_t feature;
    bool reshapes;
} afz_aspect;

/* The basic ones come first. */
extern const afz_aspect afz_aspects[];
extern const int afz_aspect_count;

/* A length up to `most`: tiny, beside a multiple of a tile, page, window or chunk, or anything. */
int64_t afz_length_draw(afz_random *r, const afz_case *c, int64_t most);

/* The last step in drawing a case for a kernel that has a backward pass. */
void afz_draw_gradients(afz_case *c, afz_random *r);

void afz_mutate_values(afz_case *c, afz_random *r);

/* The changes that concern layouts. */
void afz_mutate_strides(afz_case *c, afz_random *r);
void afz_mutate_score_layout(afz_layout *layout, afz_random *r, bool strides);
void afz_mutate_far(afz_case *c, afz_random *r);
void afz_mutate_pool(afz_case *c, afz_random *r);

#endif
