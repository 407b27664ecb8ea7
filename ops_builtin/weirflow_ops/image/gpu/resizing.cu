#include "../../array/gpu/words.cuh"

// The taps of one output pixel along one axis, from a table that `_table` has made.
struct Taps {
    const int32_t *first, *end;  // Each tap is an index and a weight's bits.
    WF_DEVICE Taps(const int32_t *table, int64_t pixel)
        : first(table + table[pixel]), end(table + table[pixel + 1]) {}
};

// The input is [batch, before[0], before[1], channels], and the output has `rows` and `columns`.
template <typename Sum, typename T>
WF_DEVICE void blend(Sum *y, int64_t count, const T *x, Ints<2> before, Divisor rows,
                     Divisor columns, Divisor channels, const int32_t *row_table,
                     const int32_t *column_table) {
    const int64_t pitch = before[1] * channels.value;
    WF_EACH(i, count) {
        int64_t image = i;
        const int64_t channel = channels.peel(image);
        const Taps across(column_table, columns.peel(image));
        const Taps down(row_table, rows.peel(image));
        const T *plane = x + image * before[0] * pitch + channel;
        Sum total = 0;
        for (const int32_t *column = across.first; column < across.end; column += 2) {
            const T *strip = plane + column[0] * channels.value;
            Sum part = 0;
            for (const int32_t *row = down.first; row < down.end; row += 2)
                part += (Sum)strip[row[0] * pitch] * bit_cast<float>(row[1]);
            total += part * bit_cast<float>(column[1]);
        }
        y[i] = total;
    }
}

WF_DEVICE void take_nearest(int64_t to, int64_t count, int64_t width, int64_t from, Ints<2> before,
                            Divisor rows, Divisor columns, Divisor words, const int64_t *row_table,
                            const int64_t *column_table) {
    move_words(count, width, [&](int64_t i) {
        int64_t image = i;
        const int64_t word = words.peel(image), column = column_table[columns.peel(image)];
        const int64_t row = row_table[rows.peel(image)];
        const int64_t pixel = (image * before[0] + row) * before[1] + column;
        return Move{to + i * width, from + (pixel * words.value + word) * width};
    });
}
