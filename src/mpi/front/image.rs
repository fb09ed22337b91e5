//! Writes a shared library in 64-bit ELF that has only jumps and variables.
//!
//! The file is loaded as it lies, so an offset in it is also an address. It has two segments:
//!
//! | segment | sections |
//! |---|---|
//! | Read and executed | The headers, `.dynstr`, `.hash`, `.dynsym`, `.rela.dyn`, `.text` |
//! | Read and written | `.got`, `.data`, `.dynamic` |
//!
//! The table of sections is only for linkers.

use elf::abi::*;
use elf::hash::sysv_hash;

/// A function that jumps to one of another library.
pub(super) struct Function<'a> {
    pub names: Vec<String>,
    pub target: &'a str,
}

/// A variable that starts with the value of one of another library, its model.
pub(super) struct Variable<'a> {
    pub name: &'a str,
    pub model: &'a str,
    pub value: &'a [u8],
}

pub(super) struct Image<'a> {
    pub name: &'a str,
    /// The libraries that it needs, which lie in its folder.
    pub needs: Vec<&'a str>,
    /// The header's flags, which depend on the processor.
    pub flags: u32,
    /// A function of another library to call when it is loaded. Its argument points to the address of each variable's
    /// model and then that of the variable, and after them all to two null pointers.
    pub constructor: Option<&'a str>,
    pub functions: Vec<Function<'a>>,
    pub variables: Vec<Variable<'a>>,
}

/// Each of these pieces of code has [`CODE_BYTES`], and refers to what lies so many bytes after its start.
#[cfg(target_arch = "x86_64")]
mod processor {
    pub const MACHINE: u16 = elf::abi::EM_X86_64;
    pub const SET_ADDRESS: u32 = elf::abi::R_X86_64_64;
    pub const PAGE_BYTES: usize = 4 << 10;

    /// `jmp *distance(%rip)`, and two `int3`.
    pub fn jump_through(distance: u64) -> u64 {
        0xcccc_0000_0000_25ff | (distance - 6) << 16
    }

    /// `lea distance(%rip), %rdi`, and `nop`.
    pub fn pass_address(distance: u64) -> u64 {
        0x9000_0000_003d_8d48 | (distance - 7) << 24
    }
}

/// For AArch64. On any third processor, no front is installed.
#[cfg(not(target_arch = "x86_64"))]
mod processor {
    pub const MACHINE: u16 = elf::abi::EM_AARCH64;
    pub const SET_ADDRESS: u32 = elf::abi::R_AARCH64_ABS64;
    pub const PAGE_BYTES: usize = 64 << 10;

    /// `ldr x16, distance`, and `br x16`.
    pub fn jump_through(distance: u64) -> u64 {
        0xd61f_0200_5800_0010 | (distance / 4) << 5
    }

    /// `adr x0, distance`, and `nop`.
    pub fn pass_address(distance: u64) -> u64 {
        0xd503_201f_1000_0000 | (distance / 4) << 5
    }
}

const CODE_BYTES: usize = 8;
const POINTER_BYTES: usize = 8;
const HEADER_BYTES: usize = 64;
const SEGMENT_HEADER_BYTES: usize = 56;
const SECTION_HEADER_BYTES: usize = 64;
const SEGMENTS: usize = 4;
/// The size of a symbol, and of a relocation.
const ENTRY_BYTES: usize = 24;
/// Every section and every variable starts at a multiple of this.
const ALIGNMENT: usize = 16;

/// The sections, by their indices.
#[derive(Clone, Copy)]
enum Section {
    Undefined,
    Strings,
    Hash,
    Symbols,
    Relocations,
    Text,
    Pointers,
    Data,
    Dynamic,
}

/// Appends integers, each as the type that it is listed under.
macro_rules! put {
    ($bytes:expr, $($kind:ty: [$($value:expr),*]),*) => {{
        $($($bytes.extend_from_slice(&($value as $kind).to_le_bytes());)*)*
    }};
}

/// A table of strings that starts with the empty one.
struct Strings(Vec<u8>);

impl Strings {
    fn add(&mut self, text: &str) -> usize {
        let start = self.0.len();
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(0);
        start
    }
}

struct Symbol<'a> {
    name: &'a str,
    kind: u8,
    section: Section,
    /// Within its section.
    offset: usize,
    size: usize,
}

/// What the library defines and refers to, before its sections have places.
#[derive(Default)]
struct Contents<'a> {
    /// All but the null symbol, so the index of each is one more than its place here.
    symbols: Vec<Symbol<'a>>,
    /// The index of the symbol whose address is in each pointer of `.got`. Those of the jumps come first, in their order.
    pointers: Vec<usize>,
    jumps: usize,
    data: Vec<u8>,
}

impl<'a> Contents<'a> {
    fn add(&mut self, symbol: Symbol<'a>) -> usize {
        self.symbols.push(symbol);
        self.symbols.len()
    }

    fn point_to_import(&mut self, name: &'a str, kind: u8) {
        let index = self.add(Symbol { name, kind, section: Section::Undefined, offset: 0, size: 0 });
        self.pointers.push(index);
    }

    fn of(image: &'a Image) -> Contents<'a> {
        let mut contents = Contents::default();
        let constructor = image.constructor.map(|target| (target, &[][..]));
        for (target, names) in
            constructor.into_iter().chain(image.functions.iter().map(|it| (it.target, &it.names[..])))
        {
            contents.point_to_import(target, STT_FUNC);
            // The code starts with what passes the constructor its argument.
            contents.jumps += 1;
            let offset = contents.jumps * CODE_BYTES;
            for name in names {
                contents.add(Symbol {
                    name,
                    kind: STT_FUNC,
                    section: Section::Text,
                    offset,
                    size: CODE_BYTES,
                });
            }
        }
        for &Variable { name, model, value } in &image.variables {
            contents.point_to_import(model, STT_OBJECT);
            let (offset, size) = (contents.data.len(), value.len());
            let index = contents.add(Symbol { name, kind: STT_OBJECT, section: Section::Data, offset, size });
            contents.pointers.push(index);
            contents.data.extend_from_slice(value);
            contents.data.resize(contents.data.len().next_multiple_of(ALIGNMENT), 0);
        }
        contents
    }

    /// The System V hash table, which has a bucket and a link for each symbol.
    fn hash_table(&self) -> Vec<u8> {
        let count = self.symbols.len() + 1;
        let (mut buckets, mut chain) = (vec![0; count], vec![0; count]);
        for (index, symbol) in (1..).zip(&self.symbols) {
            chain[index] =
                std::mem::replace(&mut buckets[sysv_hash(symbol.name.as_bytes()) as usize % count], index);
        }
        let mut table = Vec::new();
        for word in [count, count].iter().chain(&buckets).chain(&chain) {
            put!(table, u32: [*word]);
        }
        table
    }
}

/// Where each section lies, by its index.
struct Layout([std::ops::Range<usize>; 9]);

impl Layout {
    fn new(sizes: [usize; 9]) -> Layout {
        let mut end = HEADER_BYTES + SEGMENTS * SEGMENT_HEADER_BYTES;
        Layout(std::array::from_fn(|index| {
            if index == Section::Undefined as usize {
                return 0..0;
            }
            let starts_segment = index == Section::Pointers as usize;
            let start = end.next_multiple_of(if starts_segment { processor::PAGE_BYTES } else { ALIGNMENT });
            end = start + sizes[index];
            start..end
        }))
    }

    fn start(&self, section: Section) -> usize {
        self.0[section as usize].start
    }

    fn end(&self, section: Section) -> usize {
        self.0[section as usize].end
    }

    fn segment_headers(&self, file: &mut Vec<u8>) {
        let segments: [_; SEGMENTS] = [
            (PT_LOAD, PF_R | PF_X, 0..self.end(Section::Text), processor::PAGE_BYTES),
            (
                PT_LOAD,
                PF_R | PF_W,
                self.start(Section::Pointers)..self.end(Section::Dynamic),
                processor::PAGE_BYTES,
            ),
            (PT_DYNAMIC, PF_R | PF_W, self.0[Section::Dynamic as usize].clone(), ALIGNMENT),
            (PT_GNU_STACK, PF_R | PF_W, 0..0, ALIGNMENT),
        ];
        for (kind, access, at, alignment) in segments {
            put!(file, u32: [kind, access], u64: [at.start, at.start, at.start, at.len(), at.len(), alignment]);
        }
    }
}

/// A section's name, type, flags, linked section and size of an entry. They are in the order of [`Section`].
const SECTIONS: [(&str, u32, u32, Section, usize); 9] = [
    ("", SHT_NULL, 0, Section::Undefined, 0),
    (".dynstr", SHT_STRTAB, SHF_ALLOC, Section::Undefined, 0),
    (".hash", SHT_HASH, SHF_ALLOC, Section::Symbols, 4),
    (".dynsym", SHT_DYNSYM, SHF_ALLOC, Section::Strings, ENTRY_BYTES),
    (".rela.dyn", SHT_RELA, SHF_ALLOC, Section::Symbols, ENTRY_BYTES),
    (".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, Section::Undefined, 0),
    (".got", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE, Section::Undefined, POINTER_BYTES),
    (".data", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE, Section::Undefined, 0),
    (".dynamic", SHT_DYNAMIC, SHF_ALLOC | SHF_WRITE, Section::Strings, 16),
];

impl Image<'_> {
    /// The entries of `.dynamic`, but for those that hold addresses.
    fn names_and_sizes(&self, contents: &Contents, strings: &mut Strings) -> Vec<(i64, usize)> {
        let mut entries: Vec<_> = self.needs.iter().map(|name| (DT_NEEDED, strings.add(name))).collect();
        entries.extend([
            (DT_SONAME, strings.add(self.name)),
            // Unlike `DT_RUNPATH`, this comes before `LD_LIBRARY_PATH`, which may lead to another build.
            (DT_RPATH, strings.add("$ORIGIN")),
            (DT_STRSZ, strings.0.len()),
            (DT_SYMENT, ENTRY_BYTES),
            (DT_RELAENT, ENTRY_BYTES),
            (DT_RELASZ, contents.pointers.len() * ENTRY_BYTES),
        ]);
        entries
    }

    pub fn bytes(&self) -> Vec<u8> {
        let (contents, mut strings) = (Contents::of(self), Strings(vec![0]));
        let section_names = SECTIONS.map(|section| strings.add(section.0));
        let symbol_names: Vec<_> = contents.symbols.iter().map(|symbol| strings.add(symbol.name)).collect();
        let entries = self.names_and_sizes(&contents, &mut strings);
        let mut addresses = vec![
            (DT_STRTAB, Section::Strings),
            (DT_HASH, Section::Hash),
            (DT_SYMTAB, Section::Symbols),
            (DT_RELA, Section::Relocations),
        ];
        addresses.extend(self.constructor.map(|_| (DT_INIT, Section::Text)));
        addresses.push((DT_NULL, Section::Undefined));
        let hash_table = contents.hash_table();
        let layout = Layout::new([
            0,
            strings.0.len(),
            hash_table.len(),
            (contents.symbols.len() + 1) * ENTRY_BYTES,
            contents.pointers.len() * ENTRY_BYTES,
            (contents.jumps + 1) * CODE_BYTES,
            (contents.pointers.len() + 2) * POINTER_BYTES,
            contents.data.len(),
            (entries.len() + addresses.len()) * 16,
        ]);
        let pointer = |index: usize| layout.start(Section::Pointers) + index * POINTER_BYTES;
        let section_table = layout.end(Section::Dynamic);

        let mut file = [&ELFMAGIC[..], &[ELFCLASS64, ELFDATA2LSB, EV_CURRENT], &[0; 9]].concat();
        put!(file, u16: [ET_DYN, processor::MACHINE], u32: [EV_CURRENT], u64: [0, HEADER_BYTES, section_table]);
        put!(file, u32: [self.flags], u16: [HEADER_BYTES, SEGMENT_HEADER_BYTES, SEGMENTS]);
        put!(file, u16: [SECTION_HEADER_BYTES, SECTIONS.len(), Section::Strings]);
        layout.segment_headers(&mut file);

        let begin = |file: &mut Vec<u8>, section| file.resize(layout.start(section), 0);
        begin(&mut file, Section::Strings);
        file.extend_from_slice(&strings.0);
        begin(&mut file, Section::Hash);
        file.extend_from_slice(&hash_table);
        file.resize(layout.start(Section::Symbols) + ENTRY_BYTES, 0);
        for (Symbol { kind, section, offset, size, .. }, name) in contents.symbols.iter().zip(symbol_names) {
            put!(file, u32: [name], u8: [STB_GLOBAL << 4 | kind, STV_DEFAULT], u16: [*section]);
            put!(file, u64: [layout.start(*section) + offset, *size]);
        }
        begin(&mut file, Section::Relocations);
        for (index, &symbol) in contents.pointers.iter().enumerate() {
            put!(file, u64: [pointer(index)], u32: [processor::SET_ADDRESS, symbol], u64: [0]);
        }
        begin(&mut file, Section::Text);
        let code = processor::pass_address((pointer(contents.jumps) - file.len()) as u64);
        put!(file, u64: [code]);
        for index in 0..contents.jumps {
            let code = processor::jump_through((pointer(index) - file.len()) as u64);
            put!(file, u64: [code]);
        }
        begin(&mut file, Section::Data);
        file.extend_from_slice(&contents.data);
        begin(&mut file, Section::Dynamic);
        for (tag, value) in
            entries.into_iter().chain(addresses.iter().map(|&(tag, at)| (tag, layout.start(at))))
        {
            put!(file, u64: [tag, value]);
        }

        for ((&(_, kind, flags, link, entry_bytes), name), at) in
            SECTIONS.iter().zip(section_names).zip(&layout.0)
        {
            // The table of symbols says how many are local: only the null one.
            put!(file, u32: [name, kind], u64: [flags, at.start, at.start, at.len()], u32: [link, kind == SHT_DYNSYM]);
            put!(file, u64: [if kind == SHT_NULL { 0 } else { ALIGNMENT }, entry_bytes]);
        }
        file
    }
}
