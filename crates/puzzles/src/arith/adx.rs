//! Multiplication and Montgomery reduction for x86-64 with `mulx`, `adcx` and `adox`.
//!
//! All three operations are made of *strips*: the product of eight fixed limbs and a long number.
//! A strip keeps a window of eight result limbs in `r8` to `r15`. Each *row* adds one limb times
//! the fixed eight, retires the window's lowest limb and slides the window up by one. The low
//! halves of the products travel on the carry flag and the high halves on the overflow flag, so
//! the two chains of additions overlap. A row cannot overflow: with B = 2^64, a window, a result
//! limb and a product sum to at most (B^8 - 1) + (B - 1) + (B^8 - 1)(B - 1) = B^9 - 1.
//!
//! | Register | Holds |
//! |---|---|
//! | `rsi` | the fixed limbs |
//! | `rcx` | the position in the long number, whose end is at `[rsp]` |
//! | `rdi` | the position in the result |
//! | `rdx` | the row's multiplier |
//! | `rbx` | the limb being retired |
//! | `rbp` | zero |
#![allow(unsafe_code)]

use std::arch::asm;

use super::limbs::BLOCK;

/// Adds `rdx` times fixed limb `$index`, if the row is that wide.
#[rustfmt::skip]
macro_rules! product {
    ($width:literal, $index:literal, $below:literal, $limb:literal, $above:literal) => { concat!(
        ".if ", $index, " < ", $width, "\n",
        "mulx ", $limb, ", rax, [rsi + 8*", $index, "]\n",
        "adox ", $limb, ", ", $above, "\n",
        "adcx ", $below, ", rax\n",
        ".endif\n",
        ".if ", $index, " + 1 == ", $width, "\n",
        "adcx ", $limb, ", rbp\n",
        ".endif\n",
    ) };
}

/// Adds `rdx` times the first `$width` fixed limbs to `rbx` and the window, and slides the window.
macro_rules! products {
    ($width:literal) => {
        concat!(
            product!($width, 0, "rbx", "r8", "r9"),
            product!($width, 1, "r8", "r9", "r10"),
            product!($width, 2, "r9", "r10", "r11"),
            product!($width, 3, "r10", "r11", "r12"),
            product!($width, 4, "r11", "r12", "r13"),
            product!($width, 5, "r12", "r13", "r14"),
            product!($width, 6, "r13", "r14", "r15"),
            product!($width, 7, "r14", "r15", "rbp"),
        )
    };
}

/// Row `\row` of a block, which accumulates into the result.
#[rustfmt::skip]
macro_rules! row {
    ($width:literal) => { concat!(
        "xor ebp, ebp\n",
        "mov rdx, [rcx + 8*\\row]\n",
        "mov rbx, r8\n",
        "adox rbx, [rdi + 8*\\row]\n",
        products!($width),
        "mov [rdi + 8*\\row], rbx\n",
    ) };
}

/// Full rows, a block at a time, until the long number ends.
#[rustfmt::skip]
macro_rules! remaining_rows {
    () => { concat!(
        "cmp rcx, [rsp]\n",
        "je 3f\n",
        ".p2align 5\n",
        "2:\n",
        ".irp row, 0, 1, 2, 3, 4, 5, 6, 7\n", row!(8), ".endr\n",
        "add rcx, 64\n",
        "add rdi, 64\n",
        "cmp rcx, [rsp]\n",
        "jne 2b\n",
        "3:\n",
    ) };
}

/// Repeats an instruction for each register `r\n` of the window.
macro_rules! window {
    ($instruction:literal) => {
        concat!(".irp n, 8, 9, 10, 11, 12, 13, 14, 15\n", $instruction, "\n.endr\n")
    };
}

/// Runs one strip. The compiler reserves `rbx` and `rbp`, so they are saved by hand.
macro_rules! strip {
    ([$($code:expr),* $(,)?], result = $result:expr, fixed = $fixed:expr, end = $end:expr,
     rcx = $rcx:expr, $($rdx:tt)*) => {
        asm!(
            "push rbx", "push rbp", "push rdx", "push rax",
            $($code,)*
            "add rsp, 16", "pop rbp", "pop rbx",
            inout("rdi") $result => _, inout("rsi") $fixed => _, inout("rax") $end => _,
            inout("rcx") $rcx => _, $($rdx)*,
            out("r8") _, out("r9") _, out("r10") _, out("r11") _,
            out("r12") _, out("r13") _, out("r14") _, out("r15") _,
        )
    };
}

/// Proof that this CPU has the instructions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Adx(());

impl Adx {
    pub(super) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("adx") && is_x86_feature_detected!("bmi2")).then_some(Self(()))
    }

    pub(super) fn multiply(self, out: &mut [u64], a: &[u64], b: &[u64]) {
        let len = checked_len(out, a);
        assert_eq!(b.len(), len);
        out[..len].fill(0);
        for start in (0..len).step_by(BLOCK) {
            let result = &mut out[start..start + len + BLOCK];
            // SAFETY: `self` proves the instructions. The strip reads one block of `a` and all of
            // `b`, a whole number of blocks, and writes the `len + BLOCK` limbs of `result`.
            unsafe {
                strip!(
                    [
                        window!("xor r\\n, r\\n"),
                        remaining_rows!(),
                        window!("mov [rdi + 8*\\n - 64], r\\n"),
                    ],
                    result = result.as_mut_ptr(),
                    fixed = a[start..].as_ptr(),
                    end = b.as_ptr_range().end,
                    rcx = b.as_ptr(),
                    out("rdx") _
                );
            }
        }
    }

    /// Sums each product of two different limbs once, then doubles and adds the squares.
    pub(super) fn square(self, out: &mut [u64], a: &[u64]) {
        let len = checked_len(out, a);
        out[..len].fill(0);
        for start in (0..len).step_by(BLOCK) {
            let (result, rest) = (&mut out[2 * start..start + len + BLOCK], &a[start..]);
            // SAFETY: `self` proves the instructions. The strip reads `rest`, a whole number of
            // blocks and at least one, and writes the `rest.len() + BLOCK` limbs of `result`.
            unsafe {
                strip!(
                    [
                        window!("xor r\\n, r\\n"),
                        ".irp row, 1, 2, 3, 4, 5, 6, 7",
                        row!("\\row"),
                        ".endr",
                        "add rcx, 64",
                        "add rdi, 64",
                        remaining_rows!(),
                        window!("mov [rdi + 8*\\n - 64], r\\n"),
                    ],
                    result = result.as_mut_ptr(),
                    fixed = rest.as_ptr(),
                    end = rest.as_ptr_range().end,
                    rcx = rest.as_ptr(),
                    out("rdx") _
                );
            }
        }
        // SAFETY: `self` proves the instructions. Each of the `len / BLOCK` turns, of which there
        // is at least one, reads one block of `a` and updates two of `out`, which is twice as long.
        unsafe {
            asm!(
                "xor eax, eax",
                "2:",
                ".irp limb, 0, 1, 2, 3, 4, 5, 6, 7",
                "mov rdx, [{a} + 8*\\limb]",
                "mulx rdx, rax, rdx",
                "mov {low}, [{out} + 16*\\limb]",
                "mov {high}, [{out} + 16*\\limb + 8]",
                "adcx {low}, {low}",
                "adcx {high}, {high}",
                "adox {low}, rax",
                "adox {high}, rdx",
                "mov [{out} + 16*\\limb], {low}",
                "mov [{out} + 16*\\limb + 8], {high}",
                ".endr",
                // These leave both flags alone.
                "lea {a}, [{a} + 64]",
                "lea {out}, [{out} + 128]",
                "lea rcx, [rcx - 1]",
                "jrcxz 3f",
                "jmp 2b",
                "3:",
                a = inout(reg) a.as_ptr() => _,
                out = inout(reg) out.as_mut_ptr() => _,
                low = out(reg) _,
                high = out(reg) _,
                inout("rcx") len / BLOCK => _,
                out("rax") _,
                out("rdx") _,
                options(nostack),
            );
        }
    }

    pub(super) fn reduce(self, wide: &mut [u64], modulus: &[u64], inverse: u64) -> bool {
        let len = checked_len(wide, modulus);
        let mut carry = 0u64;
        for start in (0..len).step_by(BLOCK) {
            let result = &mut wide[start..start + len + BLOCK];
            // SAFETY: `self` proves the instructions. The strip reads `modulus`, a whole number of
            // blocks and at least one, and updates the `len + BLOCK` limbs of `result`.
            unsafe {
                strip!(
                    [
                        // The first block finds eight multipliers, each of which clears one limb,
                        // and stores them in those limbs.
                        window!("mov r\\n, [rdi + 8*\\n - 64]"),
                        ".irp row, 0, 1, 2, 3, 4, 5, 6, 7",
                        "mov rdx, r8",
                        "imul rdx, rcx",
                        "xor ebp, ebp",
                        "mov rbx, r8",
                        "mov [rdi + 8*\\row], rdx",
                        products!(8),
                        ".endr",
                        // They are the fixed limbs for the rest of the modulus.
                        "lea rcx, [rsi + 64]",
                        "mov rsi, rdi",
                        "add rdi, 64",
                        remaining_rows!(),
                        "mov rdx, [rsp + 8]",
                        "neg rdx",
                        window!("adc r\\n, [rdi + 8*\\n - 64]"),
                        window!("mov [rdi + 8*\\n - 64], r\\n"),
                        "sbb rdx, rdx",
                    ],
                    result = result.as_mut_ptr(),
                    fixed = modulus.as_ptr(),
                    end = modulus.as_ptr_range().end,
                    rcx = inverse,
                    inout("rdx") carry
                );
            }
        }
        carry != 0
    }
}

/// The length of `narrow`, after the checks on which the assembly relies.
fn checked_len(wide: &[u64], narrow: &[u64]) -> usize {
    let len = narrow.len();
    assert!(len > 0 && len.is_multiple_of(BLOCK) && wide.len() == 2 * len);
    len
}
