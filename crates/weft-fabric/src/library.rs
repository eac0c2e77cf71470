//! Loads libfabric, and asks it for the domains that could carry Weft's traffic.

use std::ffi::{CString, c_int};
use std::net::{IpAddr, Ipv4Addr};
use std::ptr::{self, NonNull};

use crate::environment::Environment;
use crate::error::{Error, Result, text};
use crate::sys::*;

const OLDEST: (u32, u32) = (1, 9);

/// The interface that is asked for, if the library has it. From this one on, efa reads in hardware
/// on every adapter that can.
const NEWEST: (u32, u32) = (1, 18);

#[derive(Clone, Copy)]
pub struct Library {
    pub(crate) functions: &'static Functions,
}

/// Owns a list of `fi_info`. Each has all its attributes.
pub(crate) struct Info {
    pub list: NonNull<fi_info>,
    pub library: Library,
}

/// A domain with reliable datagram endpoints, and the rules that its provider has set.
pub struct Offer {
    /// With its layers, as in `verbs;ofi_rxm`.
    pub provider: String,
    pub fabric: String,
    pub domain: String,
    /// If the provider's addresses are those of IP.
    pub ip: Option<IpAddr>,
    /// Two endpoints understand each other only if this and the provider are equal.
    pub protocol: [u32; 2],
    /// The most bytes in a message, a read or a write.
    pub most_bytes: usize,
    pub inject_bytes: usize,
    pub most_receives: usize,
    pub has_rma: bool,
    pub has_multi_receive: bool,
    pub takes_gpu_memory: bool,
    pub(crate) mr_mode: c_int,
    pub(crate) key_bytes: usize,
    pub(crate) info: Info,
}

impl Library {
    /// The environment stays entered until the endpoint is open.
    pub fn load(_: &Environment) -> Result<Self> {
        let functions = Functions::get().map_err(|text| Error::Load(text.to_owned()))?;
        let library = Self { functions };
        let (major, minor) = library.version();
        if (major, minor) < OLDEST { Err(Error::TooOld(major, minor)) } else { Ok(library) }
    }

    pub fn version(self) -> (u32, u32) {
        // SAFETY: it has no preconditions.
        let version = unsafe { (self.functions.fi_version)() };
        (version >> 16, version & 0xffff)
    }

    /// The offers of one provider or of all, best first, with as many capabilities as any has.
    pub fn offers(self, provider: Option<&str>, wants_gpu: bool) -> Result<Vec<Offer>> {
        const USUAL: u64 = FI_RMA | FI_MULTI_RECV;
        let for_gpu = [USUAL | FI_HMEM, FI_RMA | FI_HMEM].into_iter().filter(|_| wants_gpu);
        for capabilities in for_gpu.chain([USUAL, FI_RMA, FI_MULTI_RECV]) {
            match self.ask(provider, capabilities) {
                Err(Error::Call { code: FI_ENODATA, .. }) => {}
                outcome => return outcome,
            }
        }
        self.ask(provider, 0)
    }

    fn ask(self, provider: Option<&str>, capabilities: u64) -> Result<Vec<Offer>> {
        let refused = |code| Error::Call { call: "fi_getinfo", code };
        let provider = provider.map(CString::new).transpose().map_err(|_| refused(FI_ENODATA))?;
        let (major, minor) = self.version().min(NEWEST);
        let mut list = ptr::null_mut();
        // SAFETY: the library allocates the hints with all their attributes, and frees the name with
        // them. What it returns is a list of whole entries.
        unsafe {
            let owner = self.copy(ptr::null())?;
            let hints = &mut *owner.list.as_ptr();
            hints.caps = FI_MSG | capabilities;
            hints.mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV;
            // opx reports the end of a read only with this flag.
            (*hints.tx_attr).op_flags = FI_COMPLETION;
            (*hints.rx_attr).op_flags = FI_COMPLETION;
            (*hints.ep_attr).kind = FI_EP_RDM;
            let domain = &mut *hints.domain_attr;
            (domain.threading, domain.resource_mgmt) = (FI_THREAD_DOMAIN, FI_RM_ENABLED);
            domain.data_progress = FI_PROGRESS_MANUAL;
            // With FI_MR_LOCAL, efa opens no cache of its own.
            domain.mr_mode =
                FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
            if capabilities & FI_HMEM != 0 {
                domain.mr_mode |= FI_MR_HMEM;
            }
            if let Some(name) = provider {
                (*hints.fabric_attr).prov_name = libc::strdup(name.as_ptr());
            }
            let (version, none) = (major << 16 | minor, ptr::null());
            let result = (self.functions.fi_getinfo)(version, none, none, 0, hints, &mut list);
            Error::check("fi_getinfo", result as isize)?;
            let all = Info { list: NonNull::new(list).ok_or(refused(FI_ENODATA))?, library: self };
            std::iter::successors(Some(all.list), |entry| NonNull::new(entry.as_ref().next))
                .map(|entry| Ok(Offer::new(self.copy(entry.as_ptr())?, capabilities)))
                .collect()
        }
    }

    /// # Safety
    /// `entry` is null, for an empty one, or comes from the library.
    unsafe fn copy(self, entry: *const fi_info) -> Result<Info> {
        // SAFETY: it takes either.
        let list = NonNull::new(unsafe { (self.functions.fi_dupinfo)(entry) });
        let list = list.ok_or(Error::Call { call: "fi_dupinfo", code: libc::ENOMEM })?;
        Ok(Info { list, library: self })
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the library has made the list, and this is its only owner.
        unsafe { (self.library.functions.fi_freeinfo)(self.list.as_ptr()) }
    }
}

impl Offer {
    /// A provider may grant more than was `asked`, which is then left unused.
    fn new(info: Info, asked: u64) -> Self {
        // SAFETY: an `Info` has all its attributes, whose names are null or C strings.
        unsafe {
            let entry = info.list.as_ref();
            let (domain, fabric) = (&*entry.domain_attr, &*entry.fabric_attr);
            let has = |capability| entry.caps & asked & capability != 0;
            let provider = text(fabric.prov_name);
            Self {
                has_multi_receive: has(FI_MULTI_RECV)
                    && shares_buffers_safely(&provider, info.library),
                provider,
                fabric: text(fabric.name),
                domain: text(domain.name),
                ip: ip_of(entry),
                protocol: [(*entry.ep_attr).protocol, entry.addr_format],
                most_bytes: (*entry.ep_attr).max_msg_size,
                inject_bytes: (*entry.tx_attr).inject_size,
                most_receives: (*entry.rx_attr).size,
                has_rma: has(FI_RMA),
                takes_gpu_memory: has(FI_HMEM),
                mr_mode: domain.mr_mode,
                key_bytes: domain.mr_key_size,
                info,
            }
        }
    }

    /// Whether this process's own buffers must be registered.
    pub fn needs_local_regions(&self) -> bool {
        self.mr_mode & FI_MR_LOCAL != 0
    }

    /// Whether a region holds on to its pages. Otherwise it is only an entry in a table.
    pub fn pins_regions(&self) -> bool {
        self.mr_mode & (FI_MR_LOCAL | FI_MR_ALLOCATED) != 0
    }
}

/// Whether a provider releases a buffer for several messages only once all of them have completed.
/// ofi_rxm, ofi_rxd and the older tcp do so with the one that fills it, while earlier ones may still
/// be landing. opx has not written such buffers for all its ways of sending.
fn shares_buffers_safely(provider: &str, library: Library) -> bool {
    matches!(provider, "efa" | "cxi") || (provider == "tcp" && library.version() >= (1, 20))
}

/// # Safety
/// `entry` comes from the library.
unsafe fn ip_of(entry: &fi_info) -> Option<IpAddr> {
    let is_ip = [FI_SOCKADDR, FI_SOCKADDR_IN, FI_SOCKADDR_IN6].contains(&entry.addr_format);
    if !is_ip || entry.src_addr.is_null() || entry.src_addrlen < size_of::<libc::sockaddr_in>() {
        return None;
    }
    // SAFETY: the address has the length of either structure that is read.
    unsafe {
        let v4 = entry.src_addr.cast::<libc::sockaddr_in>().read_unaligned();
        match v4.sin_family.into() {
            libc::AF_INET => Some(Ipv4Addr::from(v4.sin_addr.s_addr.to_ne_bytes()).into()),
            libc::AF_INET6 if entry.src_addrlen >= size_of::<libc::sockaddr_in6>() => {
                let v6 = entry.src_addr.cast::<libc::sockaddr_in6>().read_unaligned();
                Some(v6.sin6_addr.s6_addr.into())
            }
            _ => None,
        }
    }
}
