//! What a device is and what it can do.

use opencl3::device::{self as cl, Device};
use opencl3::platform::Platform;

use crate::{Architecture, system};

/// The broad class of a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DeviceKind {
    /// A graphics processor.
    #[default]
    Gpu,
    /// The host's processor, through a CPU runtime.
    Cpu,
    /// Any other accelerator.
    Other,
}

/// Ways in which a driver needs special treatment. They are set here and nowhere else.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Quirks {
    /// Asking for a program's binary compiles every kernel a second time, for any work-group
    /// size. The driver has a disk cache of its own, which is used instead (PoCL).
    pub binaries_are_costly: bool,
    /// A damaged file in the driver's own cache ends the process (PoCL).
    pub trusts_its_cache: bool,
    /// The driver serves many vendors' hardware, so the vendor's own driver is preferred to it
    /// when both offer a device (Mesa, PoCL, clvk, OpenCLOn12).
    pub generic_driver: bool,
    /// The compiler crashes when two threads use it at once (Oclgrind).
    pub one_build_at_a_time: bool,
    /// A kernel cannot be created if it inlines a function that has a `restrict` parameter, or that
    /// returns a struct (Oclgrind).
    pub no_alias_scopes: bool,
    /// A work-item's loops end silently after 65,535 iterations, so long sums are wrong. The device is
    /// used only if it is asked for, and with a warning (Mesa's llvmpipe).
    pub cuts_long_loops: bool,
    /// The compiler gets a barrier wrong that some path through the kernel does not pass, or that
    /// is in a loop with an exit before its end (PoCL).
    pub needs_flat_barriers: bool,
    /// Every kernel is said to allow 256 work-items at most, even one that was compiled for more
    /// (NVIDIA).
    pub understates_group_limits: bool,
}

impl Quirks {
    fn of(platform: &str, version: &str, device: &str) -> Self {
        // PoCL under another name has the same compiler, whose faults give wrong results.
        let pocl = version.to_lowercase().contains("pocl");
        Self {
            binaries_are_costly: pocl,
            trusts_its_cache: pocl,
            needs_flat_barriers: pocl,
            understates_group_limits: platform == "NVIDIA CUDA",
            one_build_at_a_time: platform == "Oclgrind",
            no_alias_scopes: platform == "Oclgrind",
            cuts_long_loops: device.starts_with("llvmpipe"),
            generic_driver: pocl
                || matches!(platform, "rusticl" | "Clover" | "clvk" | "OpenCLOn12"),
        }
    }
}

/// A device's identity, limits and capabilities.
#[derive(Clone, Debug, Default)]
pub struct DeviceInfo {
    /// The device's name.
    pub name: String,
    /// The name of the device's maker.
    pub vendor: String,
    /// The PCI number of the device's maker.
    pub vendor_id: u32,
    /// The name of the OpenCL platform that offers the device.
    pub platform: String,
    /// The versions of the driver and of its platform.
    pub driver: String,
    /// GPU, CPU or other.
    pub kind: DeviceKind,
    /// The PCI address, as `domain:bus:device.function`, if the driver tells it.
    pub pci_address: Option<String>,
    /// Whether the device shares the host's memory.
    pub integrated: bool,
    /// How many work-groups run side by side, at least.
    pub compute_units: usize,
    /// The most work-items in a work-group.
    pub max_group_size: usize,
    /// The same for a kernel that declares its work-group size. ROCm allows it four times as many.
    pub max_declared_group_size: usize,
    /// The most work-items along each axis of a work-group.
    pub max_group_extent: [usize; 3],
    /// Bytes of local memory for a work-group.
    pub local_memory: usize,
    /// The most bytes of arguments that a kernel may take.
    pub max_parameter_bytes: usize,
    /// Bytes in the largest buffer.
    pub max_allocation: u64,
    /// Bytes of device memory.
    pub global_memory: u64,
    /// Whether the driver may kill a launch that runs for long.
    pub watchdog: bool,
    /// Whether the device has `double`.
    pub float64: bool,
    /// Whether float32 division and square root can be correctly rounded.
    pub exact_division: bool,
    /// The names of the device's OpenCL extensions.
    pub extensions: Vec<String>,
    /// Its cores.
    pub architecture: Architecture,
    /// The driver's oddities.
    pub quirks: Quirks,
}

impl DeviceInfo {
    /// Whether the device advertises the OpenCL extension `name`.
    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|extension| extension == name)
    }

    /// Whether kernels may hold inline PTX. Such a device runs 32 work-items as one warp.
    pub fn takes_ptx(&self) -> bool {
        self.has_extension("cl_nv_compiler_options")
    }

    /// Whether this is a GPU whose memory is the host's.
    pub(crate) fn is_integrated_gpu(&self) -> bool {
        self.integrated && self.kind == DeviceKind::Gpu
    }

    pub(crate) fn query(platform: &Platform, device: &Device) -> opencl3::Result<Self> {
        let (platform_name, platform_version) = (platform.name()?, platform.version()?);
        let extents = device.max_work_item_sizes()?;
        let info = Self {
            name: device.name()?.trim().to_owned(),
            vendor: device.vendor()?.trim().to_owned(),
            vendor_id: device.vendor_id()?,
            driver: format!("{} ({platform_version})", device.driver_version()?),
            kind: match device.dev_type()? {
                bits if bits & cl::CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
                bits if bits & cl::CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
                _ => DeviceKind::Other,
            },
            pci_address: None,
            integrated: device.host_unified_memory().unwrap_or(false),
            compute_units: device.max_compute_units()? as usize,
            max_group_size: device.max_work_group_size()?,
            max_declared_group_size: device.max_work_group_size()?,
            architecture: Architecture::default(),
            max_group_extent: std::array::from_fn(|axis| extents.get(axis).copied().unwrap_or(1)),
            local_memory: device.local_mem_size()? as usize,
            max_parameter_bytes: device.max_parameter_size()?,
            max_allocation: device.max_mem_alloc_size()?,
            global_memory: device.global_mem_size()?,
            watchdog: false,
            float64: device.double_fp_config().is_ok_and(|bits| bits != 0),
            exact_division: device.single_fp_config()? & cl::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                != 0,
            extensions: device.extensions()?.split_whitespace().map(str::to_owned).collect(),
            quirks: Quirks::of(&platform_name, &platform_version, &device.name()?),
            platform: platform_name,
        };
        let units_per_core = (info.has_extension("cl_intel_device_attribute_query"))
            .then(|| device.device_num_eus_per_sub_slice_intel().ok());
        let mut info = info.corrected(units_per_core.flatten().map(|units| units as usize));
        info.architecture = Architecture::query(&info, device);
        if info.has_extension("cl_amd_device_attribute_query") {
            let most = device.max_work_group_size_amd().unwrap_or(0);
            info.max_declared_group_size = info.max_group_size.max(most);
        }
        info.pci_address = info.query_pci_address(device);
        // Only NVIDIA's driver says when it has none.
        let no_timeout = info.has_extension("cl_nv_device_attribute_query")
            && device.compute_kernel_exec_timeout_nv().is_ok_and(|timeout| timeout == 0);
        info.watchdog =
            info.kind != DeviceKind::Cpu && (system::ALWAYS_HAS_WATCHDOG || !no_timeout);
        Ok(info)
    }

    fn query_pci_address(&self, device: &Device) -> Option<String> {
        let (domain, bus, slot, function) = if self.has_extension("cl_khr_pci_bus_info") {
            let pci = device.pcibusinfokhr_intel().ok()?;
            (pci.pci_domain, pci.pci_bus, pci.pci_device, pci.pci_function)
        } else if self.has_extension("cl_amd_device_attribute_query") {
            let pci = device.topology_amd().ok()?;
            (0, pci.bus.into(), pci.device.into(), pci.function.into())
        } else {
            return None;
        };
        Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}"))
    }
}
