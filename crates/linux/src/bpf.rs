//! Builds classic BPF programs, which need no compiler and no privilege of their own.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_B, BPF_H, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_LEN, BPF_MOD,
    BPF_RET, BPF_W, SKF_AD_OFF, SKF_AD_VLAN_TAG, SKF_AD_VLAN_TAG_PRESENT,
};
use socket2::SockFilter;

/// What a socket's filter returns.
pub(crate) const ACCEPT: u32 = u32::MAX;
pub(crate) const REJECT: u32 = 0;

pub(crate) const ETHERTYPE: Field = Field::Half(12);

/// `struct sock_filter`.
#[derive(Debug, Clone, Copy)]
struct Instruction {
    code: u32,
    then_skip: u8,
    else_skip: u8,
    value: u32,
}

impl Instruction {
    fn new(code: u32, value: u32) -> Self {
        Self { code, then_skip: 0, else_skip: 0, value }
    }
}

/// Something that a program can read. Reading past a frame's end ends the program with 0.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Field {
    Byte(u32),
    Half(u32),
    Word(u32),
    Length,
    /// One of the `SKF_AD_*` values.
    Ancillary(i32),
}

impl Field {
    fn load(self) -> Instruction {
        match self {
            Self::Byte(at) => Instruction::new(BPF_LD | BPF_B | BPF_ABS, at),
            Self::Half(at) => Instruction::new(BPF_LD | BPF_H | BPF_ABS, at),
            Self::Word(at) => Instruction::new(BPF_LD | BPF_W | BPF_ABS, at),
            Self::Length => Instruction::new(BPF_LD | BPF_W | BPF_LEN, 0),
            Self::Ancillary(which) => Self::Word((SKF_AD_OFF + which) as u32).load(),
        }
    }

    pub(crate) fn is(self, value: impl Into<u32>) -> Condition {
        Condition {
            field: self,
            operation: None,
            test: BPF_JEQ,
            value: value.into(),
            is_negated: false,
        }
    }

    pub(crate) fn is_not(self, value: impl Into<u32>) -> Condition {
        Condition { is_negated: true, ..self.is(value) }
    }

    pub(crate) fn is_at_least(self, value: u32) -> Condition {
        Condition { test: BPF_JGE, ..self.is(value) }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Condition {
    field: Field,
    operation: Option<Instruction>,
    test: u32,
    value: u32,
    is_negated: bool,
}

impl Condition {
    /// Compares only these bits of the field.
    pub(crate) fn in_bits(self, mask: u32) -> Self {
        Self { operation: Some(Instruction::new(BPF_ALU | BPF_AND, mask)), ..self }
    }

    /// Compares the remainder of the field.
    pub(crate) fn modulo(self, divisor: u32) -> Self {
        Self { operation: Some(Instruction::new(BPF_ALU | BPF_MOD, divisor)), ..self }
    }
}

/// The kernel takes a VLAN's tag off before a socket sees the frame. Tag 0 names no VLAN.
pub(crate) fn is_of_another_vlan() -> [Condition; 2] {
    let [present, tag] = [SKF_AD_VLAN_TAG_PRESENT, SKF_AD_VLAN_TAG].map(Field::Ancillary);
    [present.is_not(0u32), tag.is_not(0u32).in_bits(0xfff)]
}

/// A list of rules, of which the first that applies gives the result.
#[derive(Debug, Default)]
pub(crate) struct Program(Vec<Instruction>);

impl Program {
    /// Adds a rule that returns `result` if all `conditions` hold.
    pub(crate) fn rule(mut self, conditions: &[Condition], result: u32) -> Self {
        let mut backwards = vec![Instruction::new(BPF_RET, result)];
        for condition in conditions.iter().rev() {
            let mut jump = Instruction::new(BPF_JMP | condition.test, condition.value);
            let skip = if condition.is_negated { &mut jump.then_skip } else { &mut jump.else_skip };
            *skip = backwards.len() as u8;
            backwards.extend(
                [Some(jump), condition.operation, Some(condition.field.load())]
                    .into_iter()
                    .flatten(),
            );
        }
        self.0.extend(backwards.into_iter().rev());
        self
    }

    pub(crate) fn otherwise(self, result: u32) -> Self {
        self.rule(&[], result)
    }

    pub(crate) fn for_socket(&self) -> Vec<SockFilter> {
        let convert = |it: &Instruction| {
            SockFilter::new(it.code as u16, it.then_skip, it.else_skip, it.value)
        };
        self.0.iter().map(convert).collect()
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let emit = |it: &Instruction| {
            [
                &(it.code as u16).to_ne_bytes()[..],
                &[it.then_skip, it.else_skip],
                &it.value.to_ne_bytes(),
            ]
            .concat()
        };
        self.0.iter().flat_map(emit).collect()
    }
}
