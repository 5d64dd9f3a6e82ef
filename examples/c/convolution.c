/* Runs a convolution with a border of zeros from a tuned library, with no compiler, and checks the result.
 *
 *     tensile tune ../configs/convolution.yaml OUT --device emu:gfx942
 *     cc convolution.c -ltensile -o convolution && ./convolution OUT/library emu:gfx942
 */
#include <stdio.h>
#include <stdlib.h>
#include <tensile.h>

enum { N = 2, C = 8, K = 16, H = 10, W = 12 };

static void check(tensile_status status) {
    if (status != TENSILE_OK) {
        fprintf(stderr, "%s: %s\n", tensile_strerror(status), tensile_last_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    tensile_device *device;
    check(tensile_device_open(argc > 2 ? argv[2] : NULL, &device));

    /* The image's columns are w + x - 1 and its rows are h + y - 1, so two modes step along each. */
    tensile_tensor image = {.struct_size = sizeof image, .element_type = TENSILE_F32};
    tensile_tensor filter = image, result = image;
    image.rank = 6, image.modes = (int32_t[]){'w', 'x', 'h', 'y', 'c', 'n'};
    image.extents = (uint64_t[]){W, 3, H, 3, C, N}, image.strides = (int64_t[]){1, 1, W, W, H * W, C * H * W};
    image.paddings = (tensile_padding[]){{{'w', 'x'}, 1, 1 + W}, {{'h', 'y'}, W, W + H * W}}, image.padding_count = 2;
    image.alignment = sizeof(float);
    filter.rank = 4, filter.modes = (int32_t[]){'x', 'y', 'c', 'k'}, filter.extents = (uint64_t[]){3, 3, C, K};
    result.rank = 4, result.modes = (int32_t[]){'w', 'h', 'k', 'n'}, result.extents = (uint64_t[]){W, H, K, N};
    tensile_operation *operation;
    tensile_tensor_plan *plan;
    check(tensile_contraction_new(&image, &filter, NULL, NULL, &result, &operation));
    check(tensile_tensor_plan_load(device, operation, argc > 1 ? argv[1] : NULL, &plan));
    tensile_operation_free(operation);

    static float host_image[N * C * H * W], host_filter[K * C * 9], host_result[N * K * H * W];
    for (int i = 0; i < N * C * H * W; i++) host_image[i] = (float)(rand() % 9 - 4);
    for (int i = 0; i < K * C * 9; i++) host_filter[i] = (float)(rand() % 9 - 4);
    void *memory[4];
    size_t sizes[4] = {sizeof host_image, sizeof host_filter, sizeof host_result, tensile_tensor_plan_workspace(plan)};
    for (int i = 0; i < 4; i++) check(tensile_device_alloc(device, sizes[i], &memory[i]));
    check(tensile_device_write(device, memory[0], host_image, sizeof host_image));
    check(tensile_device_write(device, memory[1], host_filter, sizeof host_filter));

    tensile_tensor_operands operands = {
        .struct_size = sizeof operands,
        /* The first window starts in the border, a row and a column before the image. */
        .a = (const void *)((uintptr_t)memory[0] - (W + 1) * sizeof(float)),
        .b = memory[1],
        .output = memory[2],
        .workspace = memory[3],
        .workspace_bytes = sizes[3],
        .alpha = {1},
    };
    check(tensile_tensor_run(plan, &operands, NULL));
    check(tensile_device_read(device, host_result, memory[2], sizeof host_result));

    int wrong = 0;
    for (int i = 0; i < N * K * H * W; i++) {
        int n = i / (K * H * W), k = i / (H * W) % K;
        float sum = 0;
        for (int j = 0; j < C * 9; j++) {
            int row = i / W % H + j / 3 % 3 - 1, column = i % W + j % 3 - 1;
            if (row >= 0 && row < H && column >= 0 && column < W)
                sum += host_image[((n * C + j / 9) * H + row) * W + column] * host_filter[k * C * 9 + j];
        }
        wrong += host_result[i] != sum;
    }
    printf("%s\n%d wrong\n", tensile_tensor_plan_description(plan), wrong);

    tensile_tensor_plan_free(plan);
    for (int i = 0; i < 4; i++) check(tensile_device_free(device, memory[i]));
    tensile_device_close(device);
    return wrong != 0;
}
