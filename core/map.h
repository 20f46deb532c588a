/* Where in a tensor its errors lie, coarsely enough for one line of results.jsonl. */
#ifndef AFZ_CORE_MAP_H
#define AFZ_CORE_MAP_H

#include "core/base.h"

AFZ_BEGIN_C

enum { AFZ_MAP_COLUMNS = 32, AFZ_MAP_ROWS = 16 };

/* A column is a band of positions. A row is a band of channels in the one view, and of heads in the
 * other, where the batch entries' heads follow one another. */
typedef enum afz_map_view { AFZ_BY_CHANNEL, AFZ_BY_HEAD, AFZ_MAP_VIEWS } afz_map_view;

/* All zero, there is no map. A cell is 0 if it holds no element, and else 1 more than the bin of
 * its largest error over limit. */
typedef struct afz_map {
    char tensor[8];         /* its name; may be left empty for the witness's */
    int64_t shape[4];       /* batch entries, heads, positions, channels */
    int64_t elements, over; /* that were added; of those, over their limit */
    uint8_t cells[AFZ_MAP_VIEWS][AFZ_MAP_ROWS][AFZ_MAP_COLUMNS];
} afz_map;

/* How many channels or heads a view's rows share among them. */
int64_t afz_map_extent(const afz_map *map, afz_map_view view);

/* The width of a band: the least power of two with which `bands` of them cover `extent`. So the
 * edges of a kernel's tiles fall between cells. */
int64_t afz_map_band(int64_t extent, int bands);

/* Adds the error over limit of each channel of one row. Requires the shape. */
void afz_map_add(afz_map *map, int64_t b, int64_t h, int64_t i, const double *ratios);

AFZ_END_C
#endif
