/* Tiles in registers and in shared memory, and the two products between them. */
#ifndef AFZ_KERNELS_CUDA_COMMON_TILES_CUH
#define AFZ_KERNELS_CUDA_COMMON_TILES_CUH

#include "kernels/cuda/problem.cuh"

namespace afz {

/* Shared memory holds a tile as panels of 64 channels, so that a row of a panel is 128 bytes. */
constexpr int panel_channels = 64;
constexpr int panel_row_bytes = 128;

/* A warp's float32 tile, as mma.sync lays it out. Four neighbouring lanes share each row. A thread
 * holds `rows` by `columns` values: its row r is the tile's row_of(r), and so for columns. */
template <int Rows, int Columns> struct Fragment {
    static constexpr int rows = Rows / 8, columns = Columns / 4;

    float blocks[Rows / 16][Columns / 8][4] = {};

    AFZ_DEVICE float &operator()(int r, int c) {
        return blocks[r / 2][c / 2][r % 2 * 2 + c % 2];
    }

    static AFZ_DEVICE int row_of(int r) {
        return r * 8 + lane() / 4;
    }

    static AFZ_DEVICE int column_of(int c) {
        return c / 2 * 8 + c % 2 + lane() % 4 * 2;
    }
};

/* Calls body(0) to body(Count - 1), unrolled so that arrays stay in registers. */
template <int Count, class Body> AFZ_DEVICE void unrolled(Body body) {
#pragma unroll
    for (int i = 0; i < Count; i++) body(i);
}

/* A fragment in a 16-bit format, as the left factor of a product. */
template <int Rows, int Columns> struct Rounded { uint32_t blocks[Rows / 16][Columns / 16][4]; };

template <afz_dtype Format, int Rows, int Columns>
AFZ_DEVICE Rounded<Rows, Columns> round_to(Fragment<Rows, Columns> &x) {
    Rounded<Rows, Columns> rounded;
    unrolled<Rows / 8>([&](int r) {
        unrolled<Columns / 8>([&](int pair) {
            rounded.blocks[r / 2][pair / 2][pair % 2 * 2 + r % 2] =
                ptx::round_pair<Format>(x(r, 2 * pair), x(r, 2 * pair + 1));
        });
    });
    return rounded;
}

/* 16-bit rows in shared memory, panel after panel. The eight 16-byte pieces of a panel's row are
 * permuted by the row's number, so that neither copies nor ldmatrix meet a bank conflict. */
template <int Rows> struct SharedTile {
    static constexpr int panel_bytes = Rows * panel_row_bytes;

    uint32_t start;
    int width; /* in channels; the last panel is filled up with zeros */

    AFZ_DEVICE int panels() const {
        return (width + panel_channels - 1) / panel_channels;
    }

    AFZ_DEVICE uint32_t end() const {
        return start + panels() * panel_bytes;
    }

    /* The address of a piece of the first panel. */
    AFZ_DEVICE uint32_t piece(int row, int index) const {
        return start + row * panel_row_bytes + (index ^ row % 8) * 16;
    }

    /* Starts to copy rows `first` onward of `source`. Every thread of the block must call it. */
    template <int Threads, bool WholePanels, class Source>
    AFZ_DEVICE void fetch(const Source &source, int first) const {
        constexpr int rows_at_once = Threads / 8;
        const int row = threadIdx.x / 8, index = threadIdx.x % 8;
        unrolled<Rows / rows_at_once>([&](int pass) {
            const uint16_t *from = source.row(first + row + pass * rows_at_once);
            const uint32_t to = piece(row, index) + pass * rows_at_once * panel_row_bytes;
#pragma unroll(WholePanels ? 2 : 1)
            for (int panel = 0; panel < panels(); panel++) {
                const int channel = panel * panel_channels + index * 8;
                if constexpr (WholePanels)
                    ptx::copy_async(to + panel * panel_bytes, from + channel);
                else
                    ptx::copy_async_or_zero(to + panel * panel_bytes,
                                            from + min(channel, width - 8), channel < width);
            }
        });
    }
};

/* Q K^T, for this warp's `Rows` queries from `first_row` of the tile. */
template <afz_dtype Format, int Rows, bool KnownWidth, int Queries, int Keys>
AFZ_DEVICE Fragment<Rows, Keys> product(const SharedTile<Queries> &q, int first_row,
                                        const SharedTile<Keys> &k) {
    constexpr int block_bytes = 16 * panel_row_bytes;
    Fragment<Rows, Keys> scores;
#pragma unroll(KnownWidth ? 2 : 1)
    for (int panel = 0; panel < q.panels(); panel++) {
        unrolled<panel_channels / 16>([&](int step) {
            const uint32_t q_row = q.piece(lane() % 16, 2 * step + lane() / 16) +
                                   first_row * panel_row_bytes + panel * q.panel_bytes;
            const uint32_t k_row =
                k.piece(lane() / 16 * 8 + lane() % 8, 2 * step + lane() / 8 % 2) +
                panel * k.panel_bytes;
            uint32_t a[Rows / 16][4], b[4];
            unrolled<Rows / 16>([&](int m) { ptx::load_matrices(a[m], q_row + m * block_bytes); });
            unrolled<Keys / 16>([&](int n) {
                ptx::load_matrices(b, k_row + n * block_bytes);
                unrolled<Rows / 16>([&](int m) {
                    ptx::mma<Format>(scores.blocks[m][2 * n], a[m], b[0], b[1]);
                    ptx::mma<Format>(scores.blocks[m][2 * n + 1], a[m], b[2], b[3]);
                });
            });
        });
    }
    return scores;
}

/* out += P V, over the panels that V has. */
template <afz_dtype Format, bool KnownWidth, int Rows, int Keys, int Slice>
AFZ_DEVICE void accumulate(Fragment<Rows, Slice> &out, const Rounded<Rows, Keys> &p,
                           const SharedTile<Keys> &v) {
    /* A known width goes over the keys once, so that the first products start while the last
     * exponentials are still being taken. */
    constexpr int sweep = (KnownWidth ? Slice : panel_channels) / 16;
    unrolled<Slice / 16 / sweep>([&](int pass) {
        if (pass * sweep * 16 >= v.width) return;
        unrolled<Keys / 16>([&](int step) {
            unrolled<sweep>([&](int column) {
                const int n = pass * sweep + column;
                uint32_t b[4];
                ptx::load_matrices_transposed(b, v.piece(lane() % 16, n % 4 * 2 + lane() / 16) +
                                                     step * 16 * panel_row_bytes +
                                                     n / 4 * v.panel_bytes);
                unrolled<Rows / 16>([&](int m) {
                    ptx::mma<Format>(out.blocks[m][2 * n], p.blocks[m][step], b[0], b[1]);
                    ptx::mma<Format>(out.blocks[m][2 * n + 1], p.blocks[m][step], b[2], b[3]);
                });
            });
        });
    });
}

} // namespace afz

#endif
