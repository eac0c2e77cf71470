use crate::table::settings;

settings! {
    /// Settings for buffers in a GPU's memory.
    Gpu {
        /// Whether a buffer may be in CUDA memory. By default it may on a host that has NVIDIA's
        /// kernel driver, or once the program has loaded CUDA. When off, every buffer must be in host memory.
        gpu: Option<bool> = None,
        /// Copy straight between the GPU buffers of two ranks on a host. When off, the data passes
        /// through host memory.
        gpu_ipc: bool = true,
        /// Let an RDMA adapter read and write GPU buffers in place, where a self-test passes. When
        /// off, the data passes through host memory.
        gpu_direct: bool = true,
        /// Reduce and pack on the GPU. When off, the host does the work.
        gpu_kernels: bool = true,
        /// Have a call's GPU buffers wait for the work that is in the default stream when it is
        /// made. When off, the program must have synchronised.
        gpu_default_stream: bool = true,
    }
}
