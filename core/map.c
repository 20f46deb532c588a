#include "core/map.h"

#include "core/result.h"

int64_t afz_map_extent(const afz_map *map, afz_map_view view) {
    return view == AFZ_BY_HEAD ? map->shape[0] * map->shape[1] : map->shape[3];
}

int64_t afz_map_band(int64_t extent, int bands) {
    int64_t width = 1;
    while (width * bands < extent) width *= 2;
    return width;
}

static void raise_cell(uint8_t *cell, int bin) {
    *cell = (uint8_t)afz_imax(*cell, bin + 1);
}

void afz_map_add(afz_map *map, int64_t b, int64_t h, int64_t i, const double *ratios) {
    const int64_t column = i / afz_map_band(map->shape[2], AFZ_MAP_COLUMNS);
    const int64_t channels = afz_map_band(afz_map_extent(map, AFZ_BY_CHANNEL), AFZ_MAP_ROWS);
    const int64_t heads = afz_map_band(afz_map_extent(map, AFZ_BY_HEAD), AFZ_MAP_ROWS);
    uint8_t *of_head = &map->cells[AFZ_BY_HEAD][(b * map->shape[1] + h) / heads][column];
    for (int64_t c = 0; c < map->shape[3]; c++) {
        const int bin = afz_bin_of(ratios[c], AFZ_RATIO_BIN_OF_ONE);
        raise_cell(&map->cells[AFZ_BY_CHANNEL][c / channels][column], bin);
        raise_cell(of_head, bin);
        map->over += bin > AFZ_RATIO_BIN_OF_ONE;
    }
    map->elements += map->shape[3];
}
