//! Reads the entries of DWARF from the text of PTX.

use std::collections::BTreeMap;

use gimli::{AttributeValue, DebugAbbrev, DebugInfo, DwAt, DwTag, LittleEndian, constants as dw};

/// What is used of one of DWARF's entries. Entries are known by their offsets.
pub struct Entry {
    pub tag: DwTag,
    pub name: String,
    pub linkage_name: String,
    pub of: Option<usize>,
    pub numbers: Vec<(DwAt, u64)>,
    children: Vec<usize>,
}

impl Entry {
    pub fn number(&self, name: DwAt) -> Option<u32> {
        self.numbers.iter().find(|number| number.0 == name)?.1.try_into().ok()
    }
}

pub fn read(text: &str) -> Option<BTreeMap<usize, Entry>> {
    entries(&section(text, ".debug_info")?, &section(text, ".debug_abbrev")?).ok()
}

/// Assembles a section, which PTX gives as lines such as `.b8 1,2` and `.b32 .debug_info+8`. A label counts as 0.
fn section(text: &str, name: &str) -> Option<Vec<u8>> {
    let mut lines = text.lines().map(str::trim);
    lines
        .find(|line| line.strip_prefix(".section").is_some_and(|rest| rest.split_whitespace().next() == Some(name)))?;
    let mut bytes = Vec::new();
    for line in lines.take_while(|line| !line.starts_with('}')) {
        let Some((bits, items)) = line.strip_prefix(".b").and_then(|it| it.split_once([' ', '\t'])) else { continue };
        let size = bits.parse::<usize>().ok()? / 8;
        for item in items.split("//").next()?.split(',') {
            let number = item.rsplit('+').next()?.trim().parse::<i128>().unwrap_or(0);
            bytes.extend(number.to_le_bytes().get(..size)?);
        }
    }
    Some(bytes)
}

fn entries(info: &[u8], abbreviations: &[u8]) -> gimli::Result<BTreeMap<usize, Entry>> {
    let (mut all, mut units) = (BTreeMap::<usize, Entry>::new(), DebugInfo::new(info, LittleEndian).units());
    while let Some(unit) = units.next()? {
        let abbreviations = unit.abbreviations(&DebugAbbrev::new(abbreviations, LittleEndian))?;
        let mut cursor = unit.entries(&abbreviations);
        let mut parents = Vec::new();
        let start = unit.offset().0;
        while let Some(found) = cursor.next_dfs()? {
            let text = |name| match found.attr_value(name) {
                Some(AttributeValue::String(text)) => Some(String::from_utf8_lossy(text.slice()).into_owned()),
                _ => None,
            };
            let of = match found.attr_value(dw::DW_AT_type) {
                Some(AttributeValue::UnitRef(offset)) => Some(start + offset.0),
                Some(AttributeValue::DebugInfoRef(offset)) => Some(offset.0),
                _ => None,
            };
            let number = |attribute: &gimli::Attribute<_>| match (attribute.name(), attribute.raw_value()) {
                (name @ dw::DW_AT_data_member_location, AttributeValue::Block(mut block)) => {
                    match gimli::Operation::parse(&mut block, unit.encoding()) {
                        Ok(gimli::Operation::PlusConstant { value }) => Some((name, value)),
                        _ => None,
                    }
                }
                (name, AttributeValue::Addr(address)) => Some((name, address)),
                (name, value) => Some((name, value.udata_value()?)),
            };
            let entry = Entry {
                tag: found.tag(),
                name: text(dw::DW_AT_name).unwrap_or_default(),
                linkage_name: text(dw::DW_AT_MIPS_linkage_name).or(text(dw::DW_AT_linkage_name)).unwrap_or_default(),
                of,
                numbers: found.attrs().iter().filter_map(number).collect(),
                children: Vec::new(),
            };
            let offset = start + found.offset().0;
            parents.truncate(found.depth() as usize);
            if let Some(parent) = parents.last().and_then(|parent| all.get_mut(parent)) {
                parent.children.push(offset);
            }
            parents.push(offset);
            all.insert(offset, entry);
        }
    }
    Ok(all)
}

pub fn children<'e>(all: &'e BTreeMap<usize, Entry>, of: &'e Entry, tag: DwTag) -> impl Iterator<Item = &'e Entry> {
    of.children.iter().filter_map(|child| all.get(child)).filter(move |child| child.tag == tag)
}
