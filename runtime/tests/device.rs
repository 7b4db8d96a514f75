//! The runtime on the first device of this machine.

use std::sync::Arc;

use runtime::{Address, Arg, Device, Error};

const ADD: &str = "
kernel void add(global char* base, ulong offset, global char* unused, ulong zero, uchar amount) {
    if (!unused) base[offset + zero + get_global_id(0)] += amount;
}";

fn device() -> &'static Device {
    runtime::devices().first().expect("the tests need an OpenCL device")
}

fn read(address: Address, bytes: usize) -> Vec<u8> {
    let mut data = vec![0; bytes];
    device().download(address, &mut data).unwrap();
    data
}

#[test]
fn commands_run_in_order_at_offsets() {
    let device = device();
    let memory = device.allocate(8).unwrap();
    assert_eq!(memory.0 % 256, 0);
    device.fill(memory, &[1, 2], 8).unwrap();
    device.upload(memory.offset(1), &[7]).unwrap();
    let kernel = device.kernel(ADD, "add").unwrap();
    let args = [Arg::Memory(memory.offset(1)), Arg::Memory(Address(0)), Arg::Value(&[10])];
    let (launched, timings) =
        device.profile(|| device.launch(&kernel, &args, [2, 1, 1], [1, 1, 1])).unwrap();
    launched.unwrap();
    assert_eq!(&*timings[0].name, "add");
    device.copy(memory.offset(5), memory, 3).unwrap();
    device.marker().unwrap().wait().unwrap();
    assert_eq!(read(memory, 8), [1, 17, 11, 2, 1, 1, 17, 11]);
    device.free(memory);
}

#[test]
fn deferred_commands_keep_their_place_in_the_queue() {
    let (device, memory) = (device(), device().allocate(1).unwrap());
    let add = |count: usize| {
        for _ in 0..count {
            let kernel = device.kernel(ADD, "add").unwrap();
            let args = [Arg::Memory(memory), Arg::Memory(Address(0)), Arg::Value(&[1])];
            device.defer(move |device| device.launch(&kernel, &args, [1; 3], [1; 3])).unwrap();
        }
    };
    add(100);
    device.upload(memory, &[5]).unwrap();
    add(100);
    let early = device.read_early(memory, 1).unwrap();
    // More than the backlog holds.
    add(40 * 256 + 3);
    let mut byte = [0];
    assert!(device.collect(&early, &mut byte).unwrap());
    assert_eq!((byte[0], read(memory, 1)[0]), (105, 108));
    device.free(memory);
}

#[test]
fn many_uploads_keep_their_own_data() {
    let memory = device().allocate(5000).unwrap();
    let expected: Vec<u8> = (0..5000).map(|index| (index % 253) as u8).collect();
    for (index, byte) in expected.iter().enumerate() {
        device().upload(memory.offset(index as u64), &[*byte]).unwrap();
    }
    assert_eq!(read(memory, 5000), expected);
    device().free(memory);
}

#[test]
fn a_range_outside_an_allocation_is_refused() {
    let memory = device().allocate(4096).unwrap();
    let past_the_end = device().upload(memory.offset(4095), &[0, 0]);
    assert!(matches!(past_the_end, Err(Error::BadAddress { .. })));
    device().upload(Address(0), &[]).unwrap();
    device().free(memory);
}

#[test]
fn too_large_an_allocation_names_both_sizes() {
    let largest = device().info().max_allocation;
    let Err(Error::OutOfMemory(message)) = device().allocate(largest + 1) else {
        panic!("the allocation should fail");
    };
    assert!(message.contains(&largest.to_string()) && message.contains(&(largest + 1).to_string()));
}

#[test]
fn threads_share_one_build() {
    let threads = [(); 4].map(|()| std::thread::spawn(|| device().kernel(ADD, "add").unwrap()));
    let kernels = threads.map(|thread| thread.join().unwrap());
    assert!(kernels.iter().all(|kernel| Arc::ptr_eq(kernel, &kernels[0])));
}

#[test]
fn a_failed_build_gives_the_log() {
    let error = device().kernel("kernel void bad() { undeclared_name; }", "bad").unwrap_err();
    assert!(error.to_string().contains("undeclared_name"), "{error}");
}
