// Kernels whose slowdowns cannot be written in Triton. `causes.py` builds them with nvcc.

// With a row length of 32, all threads of a warp read the same bank of shared memory.
__global__ void transpose(const float *in, float *out, int n) {
    __shared__ float tile[32][TILE_ROW];
    for (int row = threadIdx.y; row < 32; row += blockDim.y)
        tile[row][threadIdx.x] = in[(blockIdx.y * 32 + row) * n + blockIdx.x * 32 + threadIdx.x];
    __syncthreads();
    for (int row = threadIdx.y; row < 32; row += blockDim.y)
        out[(blockIdx.x * 32 + row) * n + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][row];
}

// PTX for an older GPU lacks the instruction that adds across a warp.
__global__ void warp_sums(const float *in, float *out, int n) {
    int index = blockIdx.x * blockDim.x + threadIdx.x, value = in[index];
    for (int step = 0; step < n; step++) {
#if __CUDA_ARCH__ >= 800
        value = __reduce_add_sync(~0u, value) ^ index;
#else
        for (int distance = 16; distance; distance /= 2)
            value += __shfl_xor_sync(~0u, value, distance);
        value ^= index;
#endif
    }
    out[index] = value;
}

extern "C" void launch_transpose(const float *in, float *out, int n) {
    transpose<<<dim3(n / 32, n / 32), dim3(32, 8)>>>(in, out, n);
}

extern "C" void launch_warp_sums(const float *in, float *out, int n) {
    warp_sums<<<n, 256>>>(in, out, 32);
}
