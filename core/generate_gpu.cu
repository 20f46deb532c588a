#include "core/draw.h"
#include "core/generate.h"
#include "core/patterns.h"

namespace {

constexpr int THREADS = 256, PER_THREAD = 8, MOST_BLOCKS = 1 << 16;

struct Target {
    void *data;
    int role;
    int64_t heads, rows, width, pieces; /* a piece is PER_THREAD values of a row */
};

struct Targets {
    Target of[AFZ_GRAD_Q];
};

__device__ void draw_piece(float *values, const afz_recipe &r, int role, int b, int h, int row,
                           int first, int count) {
    if (!afz_role_has_lines(role)) {
        for (int i = 0; i < count; i++)
            values[i] = afz_pattern_value(&r, role, b, h, row, first + i);
        return;
    }
    const afz_line line = afz_line_make(&r, role, b, h, row);
    for (int i = 0; i < PER_THREAD; i += 4) {
        const philox4x32_ctr_t words = afz_line_words(&line, r.seed, (first + i) / 4);
        for (int k = 0; k < 4; k++)
            values[i + k] =
                afz_line_value(&line, line.base, first + i + k, words.v[k], r.top[role]);
    }
}

__global__ void generate(const __grid_constant__ Targets targets,
                         const __grid_constant__ afz_recipe r) {
    const Target &t = targets.of[blockIdx.y];
    const int64_t per_row = afz_ceil_div(t.width, PER_THREAD);
    for (int64_t piece = blockIdx.x * THREADS + threadIdx.x; piece < t.pieces;
         piece += gridDim.x * THREADS) {
        const int64_t line = piece / per_row, head = line / t.rows;
        const int first = (piece - line * per_row) * PER_THREAD, row = line - head * t.rows;
        const int b = head / t.heads, h = head - b * t.heads;
        const int32_t *lengths = t.role == AFZ_K || t.role == AFZ_V ? r.k_lengths : r.q_lengths;
        if (afz_role_has_lines(t.role) && row >= lengths[b]) continue;
        const int count = afz_imin(PER_THREAD, t.width - first);
        float values[PER_THREAD];
        draw_piece(values, r, t.role, b, h, row, first, count);
        for (int i = 0; i < count; i++)
            afz_value_store(t.data, r.dtype[t.role], line * t.width + first + i, values[i]);
    }
}

} // namespace

void afz_generate_gpu(const afz_problem *problem, const afz_recipe *recipe, void *stream) {
    Targets targets;
    unsigned count = 0;
    int64_t most = 1;
    for (int role = 0; role < AFZ_ROLES; role++) {
        const afz_tensor *t = afz_problem_tensor(problem, role);
        if (!t->data || !afz_role_is_input(role)) continue;
        Target &target = targets.of[count++];
        target = {t->data,
                  role,
                  afz_tensor_distinct(t, 1),
                  afz_tensor_distinct(t, 2),
                  afz_tensor_distinct(t, 3),
                  0};
        target.pieces = afz_tensor_distinct(t, 0) * target.heads * target.rows *
                        afz_ceil_div(target.width, PER_THREAD);
        most = afz_imax(most, target.pieces);
    }
    afz_recipe on_device = *recipe;
    on_device.q_lengths = problem->q_lengths;
    on_device.k_lengths = problem->k_lengths;
    const dim3 grid(afz_imin(afz_ceil_div(most, THREADS), MOST_BLOCKS), count);
    generate<<<grid, THREADS, 0, static_cast<cudaStream_t>(stream)>>>(targets, on_device);
}
