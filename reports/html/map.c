/* Draws where in a tensor a failure lies. Cells that are over the limit are hatched as well as red.
 */
#include <inttypes.h>

#include "reports/html/page.h"
#include "reports/html/plot.h"

enum {
    WIDTH = 380,
    LEFT = 50,
    TOP = 4,
    ACROSS = 320,
    MOST_DOWN = 144,
    TALLEST_ROW = 36,
    BELOW = 40
};
enum { MOST_LABELS = 8, SHADES = 4 };

/* Each takes the bins up to its own. */
static const struct shade {
    int last_bin;
    const char *words;
} shades[SHADES] = {{AFZ_RATIO_BIN_OF_ONE - 2, "up to 1/4 of the limit"},
                    {AFZ_RATIO_BIN_OF_ONE, "up to the limit"},
                    {AFZ_RATIO_BIN_OF_ONE + 4, "up to 16 times over"},
                    {AFZ_BINS, "more, or not finite"}};

typedef struct grid {
    int64_t across, down; /* indices in a cell */
    int columns, rows;
    double width, height; /* of a cell */
} grid;

static grid grid_of(const afz_map *map, afz_map_view view) {
    grid g = {.across = afz_map_band(map->shape[2], AFZ_MAP_COLUMNS),
              .down = afz_map_band(afz_map_extent(map, view), AFZ_MAP_ROWS)};
    g.columns = (int)afz_ceil_div(map->shape[2], g.across);
    g.rows = (int)afz_ceil_div(afz_map_extent(map, view), g.down);
    g.width = (double)ACROSS / g.columns;
    g.height = fmin((double)MOST_DOWN / g.rows, TALLEST_ROW);
    return g;
}

static int shade_of(uint8_t cell) {
    int shade = 0;
    while (cell - 1 > shades[shade].last_bin) shade++;
    return cell ? shade : -1;
}

static void put_box(FILE *file, const grid *g, int row, int column, int columns) {
    fprintf(file, "M%.1f %.1fh%.1fv%.1fH%.1fz", LEFT + column * g->width, TOP + row * g->height,
            columns * g->width, g->height, LEFT + column * g->width);
}

static void put_shade(FILE *file, const grid *g, const uint8_t cells[][AFZ_MAP_COLUMNS],
                      int shade) {
    fprintf(file, "<path class=\"shade%d\" d=\"", shade);
    for (int row = 0; row < g->rows; row++)
        for (int first = 0, end = 0; first < g->columns; first = end) {
            const int its = shade_of(cells[row][first]);
            while (end < g->columns && shade_of(cells[row][end]) == its) end++;
            if (its == shade) put_box(file, g, row, first, end - first);
        }
    fputs("\"/>", file);
}

/* A label stands at the start of its band, or in the middle of one that is a single index. */
static void put_labels(FILE *file, const afz_map *map, afz_map_view view, const grid *g) {
    const double bottom = TOP + g->rows * g->height;
    fputs("<path class=\"seam\" d=\"", file);
    for (int i = 1; i < g->columns; i++)
        fprintf(file, "M%.1f %dV%.0f", LEFT + i * g->width, TOP, bottom);
    for (int i = 1; i < g->rows; i++)
        fprintf(file, "M%d %.1fh%d", LEFT, TOP + i * g->height, ACROSS);
    fputs("\"/>", file);
    for (int i = 0; i < g->columns; i += (int)afz_map_band(g->columns, MOST_LABELS))
        fprintf(file, "<text x=\"%.0f\" y=\"%.0f\">%" PRId64 "</text>",
                LEFT + (i + (g->across == 1 ? 0.5 : 0)) * g->width, bottom + 15, i * g->across);
    for (int i = 0; i < g->rows; i += (int)afz_map_band(g->rows, MOST_LABELS)) {
        const int64_t index = i * g->down;
        fprintf(file, "<text class=\"end\" x=\"%d\" y=\"%.0f\">", LEFT - 5,
                TOP + (i + (g->down == 1 ? 0.5 : 0)) * g->height + 4);
        if (view == AFZ_BY_HEAD) fprintf(file, "%" PRId64 ",", index / map->shape[1]);
        fprintf(file, "%" PRId64 "</text>", view == AFZ_BY_HEAD ? index % map->shape[1] : index);
    }
}

static bool shows_witness(const afz_result *result) {
    return result->witness.present &&
           strcmp(afz_witness_tensor(&result->witness), result->map.tensor) == 0;
}

static void put_witness(FILE *file, const afz_result *result, afz_map_view view, const grid *g) {
    const int64_t *at = result->witness.index;
    if (!shows_witness(result)) return;
    for (int axis = 0; axis < 4; axis++)
        if (at[axis] < 0 || at[axis] >= result->map.shape[axis]) return;
    const int64_t down = view == AFZ_BY_HEAD ? at[0] * result->map.shape[1] + at[1] : at[3];
    fputs("<path class=\"witness\" d=\"", file);
    put_box(file, g, (int)(down / g->down), (int)(at[2] / g->across), 1);
    fputs("\"/>", file);
}

static void put_view(FILE *file, const afz_result *result, afz_map_view view) {
    const char *tensor = result->map.tensor;
    const bool by_key = strcmp(tensor, "dk") == 0 || strcmp(tensor, "dv") == 0;
    const char *across = by_key ? "key" : "query";
    const char *inner = strcmp(tensor, "dbias") == 0 ? "key" : "channel";
    const grid g = grid_of(&result->map, view);
    const int down = (int)(g.rows * g.height);
    afz_plot_open(
        file,
        afz_phrase_of("%s, by %s and %s", tensor, view == AFZ_BY_HEAD ? "head" : inner, across)
            .text,
        WIDTH, TOP + down + BELOW);
    for (int shade = 0; shade < SHADES; shade++)
        put_shade(file, &g, result->map.cells[view], shade);
    put_labels(file, &result->map, view, &g);
    put_witness(file, result, view, &g);
    afz_plot_titles(file, across, view == AFZ_BY_HEAD ? "batch, head" : inner, LEFT + ACROSS / 2,
                    (int)afz_imax(TOP + down / 2, TALLEST_ROW), TOP + down + BELOW);
    fputs("</svg></figure>", file);
}

void afz_html_map(FILE *file, const afz_result *result) {
    const bool has_heads = afz_map_extent(&result->map, AFZ_BY_HEAD) > 1;
    const bool has_channels = afz_map_extent(&result->map, AFZ_BY_CHANNEL) > 1;
    fputs("<div class=\"charts\">", file);
    if (has_channels) put_view(file, result, AFZ_BY_CHANNEL);
    if (has_heads || !has_channels) put_view(file, result, AFZ_BY_HEAD);
    fprintf(file,
            "<div class=\"shades\"><p>%s of %s elements are over the limit. A cell shows its "
            "worst.</p>",
            afz_html_count(result->map.over).text, afz_html_count(result->map.elements).text);
    for (int shade = 0; shade < SHADES + shows_witness(result); shade++)
        fprintf(file, "<p><svg><path class=\"%s\" d=\"M1 1h20v12H1z\"/></svg>%s</p>",
                shade < SHADES ? afz_phrase_of("shade%d", shade).text : "witness",
                shade < SHADES ? shades[shade].words : "the worst element");
    fputs("</div></div>", file);
}
