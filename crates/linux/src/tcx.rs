//! tcx, the BPF hook that Linux 6.6 put in front of all tc filters.

use crate::Link;

const BPF_PROG_QUERY: libc::c_int = 16;
const BPF_TCX_INGRESS: u32 = 46;
const BPF_TCX_EGRESS: u32 = 47;

/// The `query` member of the kernel's `union bpf_attr`.
#[repr(C)]
#[derive(Default)]
struct Query {
    interface: u32,
    attach_type: u32,
    unused_inputs: [u64; 2],
    count: u32,
    unused_outputs: [u32; 9],
}

/// Whether a tcx program is attached to `link`, in the calling thread's network namespace. Such a
/// program can accept a frame before the guard sees it, and netlink announces none.
///
/// False on a kernel without tcx, and for a caller without `CAP_NET_ADMIN` over the whole machine.
pub fn has_tcx_program(link: &Link) -> bool {
    [BPF_TCX_INGRESS, BPF_TCX_EGRESS].into_iter().any(|attach_type| {
        let mut query = Query { interface: link.index, attach_type, ..Query::default() };
        let len = size_of::<Query>() as libc::c_uint;
        // SAFETY: every pointer in `query` is null, so the kernel touches only `query` itself,
        // which is as long as the kernel's structure and outlives the call.
        let result = unsafe { libc::syscall(libc::SYS_bpf, BPF_PROG_QUERY, &raw mut query, len) };
        result == 0 && query.count > 0
    })
}
