//! Loads and checks each kernel once in a context.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::Mutex;

use super::{Kernel, Launch};
use crate::driver::{Function, Module, Status};
use crate::{Address, DeviceBlock, Gpu, lock, options, program_stream, usage};

/// Why a kernel is not used, in words for the report.
#[derive(Clone, Copy)]
pub(super) enum Refusal {
    ForNow(&'static str),
    ForGood(&'static str),
}

pub(super) const NO_ROOM: Refusal = Refusal::ForNow("the GPU's memory is full");

type Loaded = Result<(Module, Function), Refusal>;

#[derive(Default)]
pub(super) struct Modules(Mutex<HashMap<Kernel, Loaded>>);

impl Kernel {
    /// `check` says whether the kernel, newly loaded, gives the host's result.
    pub(super) fn trusted(
        self,
        gpu: &'static Gpu,
        check: impl FnOnce(Function) -> Result<bool, Refusal>,
    ) -> Result<Function, Refusal> {
        if !options().allows_kernels {
            return Err(Refusal::ForGood("the settings forbid kernels"));
        }
        let mut modules = lock(&gpu.kernels.modules.0);
        let found = modules.get(&self).copied().unwrap_or_else(|| {
            let loaded = self.load(gpu, check);
            if !matches!(loaded, Err(Refusal::ForNow(_))) {
                modules.insert(self, loaded);
            }
            loaded
        });
        found.map(|(_, function)| function)
    }

    #[cold]
    fn load(
        self,
        gpu: &'static Gpu,
        check: impl FnOnce(Function) -> Result<bool, Refusal>,
    ) -> Loaded {
        if program_stream::is_any_held() {
            return Err(Refusal::ForNow("loading a kernel would wait for an enqueued call"));
        }
        let [text, name] = [super::module([self]), self.to_string()]
            .map(|text| CString::new(text).expect("PTX has no null byte"));
        let (_current, mut module, mut function) = (gpu.enter(), Module(0), Function(0));
        let refusal = |status: Status| Refusal::ForGood(status.name());
        // SAFETY: the text ends with a null byte, and the call stores one handle.
        unsafe { (gpu.driver.cuModuleLoadData)(&mut module, text.as_ptr().cast()) }
            .result()
            .map_err(refusal)?;
        // SAFETY: the module is loaded, the name ends with a null byte, and it stores one handle.
        let found =
            unsafe { (gpu.driver.cuModuleGetFunction)(&mut function, module, name.as_ptr()) };
        let verdict = found.result().map_err(refusal).and_then(|()| match check(function)? {
            true => Ok((module, function)),
            false => Err(Refusal::ForGood("a kernel has given a wrong result in its check")),
        });
        verdict.inspect_err(|_| gpu.unload(module))
    }
}

/// Counts, for the report, whether a kernel does `what`.
pub(super) fn counted(what: &'static str, launch: Result<Launch, Refusal>) -> Option<Launch> {
    match launch {
        Ok(_) => usage::count(what, "a kernel", ""),
        Err(Refusal::ForNow(why) | Refusal::ForGood(why)) => usage::count(what, "staging", why),
    }
    launch.ok()
}

/// Runs a kernel on a copy of `memory`, whose address `prepare` is given, and copies that back.
///
/// # Safety
/// The launch touches nothing else.
pub(super) unsafe fn try_on(
    gpu: &'static Gpu,
    memory: &mut [u8],
    prepare: impl FnOnce(Address) -> Launch,
) -> Result<(), Refusal> {
    let (block, len) = (DeviceBlock::new(gpu, memory.len()).ok_or(NO_ROOM)?, memory.len());
    let (host, mut launch) = (memory.as_mut_ptr() as Address, prepare(block.address()));
    // So that threads go round their loops, as they do on large buffers.
    launch.blocks = 1;
    // SAFETY: the block and the slice have `len` bytes, and outlive the wait.
    unsafe {
        gpu.copy(block.address(), host, len);
        launch.enqueue();
        gpu.copy(host, block.address(), len).wait();
    }
    Ok(())
}

impl Gpu {
    fn unload(&self, module: Module) {
        let _current = self.enter();
        // SAFETY: the module is ours, and none of its kernels is running.
        _ = unsafe { (self.driver.cuModuleUnload)(module) };
    }

    /// No operation is left.
    pub(crate) fn close_kernels(&self) {
        let modules = std::mem::take(&mut *lock(&self.kernels.modules.0));
        modules.into_values().flatten().for_each(|(module, _)| self.unload(module));
        self.kernels.tables.clear();
    }
}
