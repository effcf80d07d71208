//! `/proc/PID/maps` and `smaps`, which can take megabytes, and so are written in parts.

use alloc::format;
use alloc::string::String;
use core::ops::Range;

use super::names::{FileName, FileNames};
use super::{Output, PART};
use crate::errno::Result;
use crate::memory::{Access, AddressSpace, Census, PAGE_SIZE, Region, Role};

pub async fn write(output: &mut Output<'_>, space: &AddressSpace, in_detail: bool) -> Result<()> {
    let (mut names, mut linuxs) = (FileNames::new(output.caller)?, String::new());
    let (mut text, mut next) = (String::new(), 0);
    loop {
        let found = space.lock().regions.first_from(next);
        let Some((range, region)) = found else { return output.append(text).await };
        next = range.end;
        let name = match region.backing.as_ref().and_then(|backing| backing.object.handle()) {
            Some(handle) => names.of(handle).await?.clone(),
            // The proxy has the real mapping.
            None if region.is_borrowed() => name_in_proxy(output, &mut linuxs, range.start).await?,
            None => FileName::none(),
        };
        text += &line(range.clone(), &region, &name);
        if in_detail {
            let census = space.census(range.clone(), |_| true).await;
            text += &sizes([("Size:", range.end - range.start), ("KernelPageSize:", PAGE_SIZE)]);
            text += &details(&census);
        }
        if text.len() > PART {
            output.append(core::mem::take(&mut text)).await?;
        }
    }
}

/// Reads Linux's file on, as far as the line for `address`. `unread` is what has been fetched but not passed.
async fn name_in_proxy(output: &Output<'_>, unread: &mut String, address: u64) -> Result<FileName> {
    loop {
        let mut passed = 0;
        for line in unread.split_inclusive('\n').take_while(|line| line.ends_with('\n')) {
            if let Some((range, name)) = parse(line.trim_end()).filter(|(range, _)| range.end > address) {
                unread.drain(..passed);
                return Ok(if range.contains(&address) { name } else { FileName::none() });
            }
            passed += line.len();
        }
        unread.drain(..passed);
        match output.read_original().await? {
            more if more.is_empty() => return Ok(FileName::none()),
            more => *unread += &more,
        }
    }
}

fn parse(line: &str) -> Option<(Range<u64>, FileName)> {
    let mut fields = line.splitn(4, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
    Some((range, FileName::parse(fields.nth(2)?)))
}

fn line(range: Range<u64>, region: &Region, file: &FileName) -> String {
    let letters = [(Access::READ, 'r'), (Access::WRITE, 'w'), (Access::EXECUTE, 'x')];
    let mode: String = letters
        .map(|(access, letter)| if region.access.contains(access) { letter } else { '-' })
        .iter()
        .collect();
    let sharing = if region.is_shared() { 's' } else { 'p' };
    let offset = region.backing.as_ref().map_or(0, |backing| backing.offset(range.start));
    let start =
        format!("{:08x}-{:08x} {mode}{sharing} {offset:08x} {} ", range.start, range.end, file.identity);
    let name = match region.role {
        Role::Plain | Role::Segment | Role::Attachment(_) => &file.path,
        Role::Heap => "[heap]",
        Role::Stack => "[stack]",
        Role::Vdso if region.access.contains(Access::EXECUTE) => "[vdso]",
        Role::Vdso => "[vvar]",
    };
    if name.is_empty() { start + "\n" } else { format!("{start:73}{name}\n") }
}

pub async fn summary(space: &AddressSpace) -> String {
    let census = space.census(0..u64::MAX, |_| true).await;
    let space = space.lock();
    let start = space.regions.iter().next().map_or(0, |(range, _)| range.start);
    let end = space.regions.iter().last().map_or(0, |(range, _)| range.end);
    let heading = format!("{start:08x}-{end:08x} ---p 00000000 00:00 0");
    format!("{heading:73}[rollup]\n{}", details(&census))
}

fn details(census: &Census) -> String {
    let [private_clean, shared_clean, private_dirty, shared_dirty] = census.by_kind;
    sizes([
        ("Rss:", census.resident()),
        ("Pss:", census.proportional),
        ("Shared_Clean:", shared_clean),
        ("Shared_Dirty:", shared_dirty),
        ("Private_Clean:", private_clean),
        ("Private_Dirty:", private_dirty),
        ("Anonymous:", census.anonymous()),
        ("AnonHugePages:", census.in_large_pages),
        ("Swap:", 0),
    ])
}

pub fn sizes(lines: impl IntoIterator<Item = (&'static str, u64)>) -> String {
    lines.into_iter().map(|(name, bytes)| format!("{name:16}{:8} kB\n", bytes >> 10)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_linuxs_lines_and_passes_over_its_details() {
        let name = FileName { identity: "00:1a 7".into(), path: "/dev/shm/a b (deleted)".into() };
        assert_eq!(
            parse("1000-3000 rw-s 00000000 00:1a 7     /dev/shm/a b (deleted)"),
            Some((0x1000..0x3000, name))
        );
        assert_eq!(parse("Rss:                   4 kB"), None);
    }
}
