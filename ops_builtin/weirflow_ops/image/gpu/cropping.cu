#include "../../array/gpu/words.cuh"

// Along one axis, a sample lies `weight` of the way from the pixel `lower` to `upper`.
struct Tap {
    int64_t lower, upper;
    float weight;
    bool is_inside;
};

// Sample i of the `after` that span [start, stop], given as fractions of `before` pixels.
WF_DEVICE Tap box_tap(float start, float stop, int64_t i, int64_t before, int64_t after,
                      bool is_nearest) {
    const float last = before - 1;
    float at = 0.5f * (start + stop) * last;
    if (after > 1) at = start * last + (float)i * ((stop - start) * last / (float)(after - 1));
    if (!(at >= 0 && at <= last && before > 0)) return {0, 0, 0, false};
    const float lower = is_nearest ? round(at) : floor(at), upper = is_nearest ? lower : ceil(at);
    return {min((int64_t)lower, before - 1), min((int64_t)upper, before - 1),
            is_nearest ? 0 : at - lower, true};
}

// One element of the crops, which are [boxes, rows, columns, channels].
struct Sample {
    int64_t channel, image;
    Tap down, across;

    WF_DEVICE Sample(int64_t index, Ints<9> crops, const float *boxes, const int32_t *owners,
                     Ints<3> images, bool is_nearest, Fault no_image, Fault not_finite) {
        channel = divisor_at(crops, 6).peel(index);
        const int64_t column = divisor_at(crops, 3).peel(index);
        const int64_t row = divisor_at(crops, 0).peel(index);
        const float *box = boxes + 4 * index;
        image = owners[index];
        down = box_tap(box[0], box[2], row, images[1], crops[0], is_nearest);
        across = box_tap(box[1], box[3], column, images[2], crops[3], is_nearest);
        if (image < 0 || image >= images[0])
            no_image.report(image, images[0]), down.is_inside = false;
        if (!(isfinite(box[0]) && isfinite(box[1]) && isfinite(box[2]) && isfinite(box[3])))
            not_finite.report(index);
    }

    WF_DEVICE bool is_inside() const { return down.is_inside && across.is_inside; }

    // The number of a neighbour among all the images' pixels.
    WF_DEVICE int64_t pixel(Ints<3> images, bool is_below, bool is_right) const {
        const int64_t row = image * images[1] + (is_below ? down.upper : down.lower);
        return row * images[2] + (is_right ? across.upper : across.lower);
    }
};

WF_DEVICE float between(float a, float b, float weight) { return a + (b - a) * weight; }

template <typename T>
WF_DEVICE void crop(float *y, int64_t count, const T *x, float outside, Ints<9> crops,
                    const float *boxes, const int32_t *owners, Ints<3> images, bool is_nearest,
                    Fault no_image, Fault not_finite) {
    WF_EACH(i, count) {
        const Sample s(i, crops, boxes, owners, images, is_nearest, no_image, not_finite);
        const auto at = [&](bool is_below, bool is_right) {
            return (float)x[s.pixel(images, is_below, is_right) * crops[6] + s.channel];
        };
        if (!s.is_inside()) y[i] = outside;
        else if (is_nearest) y[i] = at(false, false);
        else y[i] = between(between(at(false, false), at(false, true), s.across.weight),
                            between(at(true, false), at(true, true), s.across.weight),
                            s.down.weight);
    }
}

// For each neighbour of each sample: its pixel, or -1, and its share of the gradient.
WF_DEVICE void share_out(int64_t *pixels, float *shares, int64_t count, const float *grads,
                         Ints<9> crops, const float *boxes, const int32_t *owners, Ints<3> images,
                         bool is_nearest, Fault no_image, Fault not_finite) {
    WF_EACH(i, count) {
        const Sample s(i, crops, boxes, owners, images, is_nearest, no_image, not_finite);
        for (int k = 0; k < (is_nearest ? 1 : 4); k++) {
            const bool is_below = k / 2, is_right = k % 2;
            const float down = is_below ? s.down.weight : 1 - s.down.weight;
            const float across = is_right ? s.across.weight : 1 - s.across.weight;
            shares[k * count + i] = grads[i] * (down * across);
            if (s.channel == 0)
                pixels[divisor_at(crops, 6).quotient(k * count + i)] =
                    s.is_inside() ? s.pixel(images, is_below, is_right) : -1;
        }
    }
}
