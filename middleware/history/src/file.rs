//! Reading a history file: its index, its blocks, a second copy of the index, and that copy's size in four bytes.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use eventloom_model::Timestamp;

use crate::block_index::{Block, BlockIndex, ENTRIES, Summary};
use crate::record::{self, HEADER};
use crate::salvage::{self, Piece};
use crate::{Entry, Selection, entry_block};

// The extensions of a file that is still being written, and of one that waits for its last reader.
pub(crate) const DRAFT: &str = "new";
const DISCARDED: &str = "old";
const TRAILER: u64 = 4;

/// A callback that is called each time damage is encountered.
pub type Reporter = Arc<dyn Fn(FileDamage) + Send + Sync>;

#[derive(Clone, Debug, PartialEq)]
pub enum FileDamage {
    /// The file is damaged at this offset, and nothing is lost by it.
    Harmless {
        file: String,
        offset: u64,
    },
    Lost {
        file: String,
        offset: u64,
        content: String,
    },
    /// As given to [`FileWriter::add_loss`](crate::FileWriter::add_loss).
    Earlier {
        cursor: u64,
        description: String,
    },
}

/// An immutable file. It is open only during a query.
pub struct HistoryFile {
    path: PathBuf,
    summary: Summary,
    reporter: Reporter,
    is_damaged: AtomicBool,
    is_discarded: AtomicBool,
}

/// A file during a query.
pub(crate) struct OpenFile<'a> {
    owner: &'a HistoryFile,
    /// None if it is missing.
    file: Option<File>,
    /// Where the first block begins.
    data: u64,
    pub index: BlockIndex,
}

/// Makes the folder's list of files durable. Only Unix can open a folder for that.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Returns the stems of a folder's files with this extension. It creates the folder, and removes what a crash has left.
pub fn list_files(folder: &Path, extension: &str) -> io::Result<Vec<String>> {
    if !folder.exists() {
        fs::create_dir(folder)?;
        sync_folder(folder.parent().filter(|parent| parent.is_dir()).unwrap_or(Path::new(".")))?;
    }
    let mut stems = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.file_name().to_str().and_then(|name| name.rsplit_once('.')) {
            Some((_, DRAFT | DISCARDED)) => fs::remove_file(entry.path())?,
            Some((stem, own)) if own == extension => stems.push(stem.to_owned()),
            _ => {}
        }
    }
    Ok(stems)
}

/// Gives fewer bytes where the file ends first.
fn read_at(mut file: &File, offset: u64, size: u64) -> io::Result<Vec<u8>> {
    const MOST_RESERVED: u64 = 1 << 20;
    let mut bytes = Vec::with_capacity(size.min(MOST_RESERVED) as usize);
    file.seek(SeekFrom::Start(offset))?;
    file.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn read_length(file: &File, offset: u64) -> io::Result<u64> {
    Ok(read_at(file, offset, TRAILER)?.try_into().map_or(0, u32::from_le_bytes).into())
}

impl HistoryFile {
    pub(crate) fn new(path: &Path, index: &BlockIndex, bytes: u64, reporter: &Reporter) -> Self {
        let (summary, has_losses) = (index.summary(bytes), !index.losses.is_empty());
        let (is_damaged, is_discarded) = (has_losses.into(), false.into());
        Self { path: path.into(), summary, reporter: reporter.clone(), is_damaged, is_discarded }
    }

    /// Verifies every checksum. A file with no readable index counts as empty, and as logged at the start of time.
    pub fn open(path: &Path, reporter: &Reporter) -> io::Result<Self> {
        let bytes = fs::metadata(path)?.len();
        let mut own = Self::new(path, &unreadable_index(), bytes, reporter);
        let open = own.read()?;
        for block in &open.index.blocks {
            open.decode(block, |_| Ok(()))?;
        }
        for (cursor, description) in open.index.losses.clone() {
            own.report(FileDamage::Earlier { cursor, description });
        }
        let copy = open.index.to_record();
        let offset = bytes.saturating_sub(copy.len() as u64 + TRAILER);
        let ending = [&copy[..], &(copy.len() as u32).to_le_bytes()].concat();
        if !own.is_damaged() && open.read_at(offset, bytes)? != ending {
            own.report(FileDamage::Harmless { file: own.name(), offset });
        }
        own.summary = open.index.summary(bytes);
        Ok(own)
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Whether any damage has been found in it, or it records an earlier loss.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(SeqCst)
    }

    fn report(&self, damage: FileDamage) {
        self.is_damaged.store(true, SeqCst);
        (self.reporter)(damage);
    }

    /// Removes the file from its folder. It can be read until this value is dropped, which frees its space.
    pub fn discard(&self) -> io::Result<()> {
        self.is_discarded.store(true, SeqCst);
        match fs::rename(&self.path, self.path.with_extension(DISCARDED)) {
            // Renaming can need disk space.
            Err(error) if error.kind() != io::ErrorKind::NotFound => fs::remove_file(&self.path),
            _ => Ok(()),
        }
    }

    /// Its bytes, for a copy. None if it is missing, which is reported.
    pub fn contents(&self) -> io::Result<Option<File>> {
        for path in [&self.path, &self.path.with_extension(DISCARDED)] {
            match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                opened => return opened.map(Some),
            }
        }
        if !self.is_discarded.load(SeqCst) {
            let content = "all its contents, because the file is missing".into();
            self.report(FileDamage::Lost { file: self.name(), offset: 0, content });
        }
        Ok(None)
    }

    pub(crate) fn read(&self) -> io::Result<OpenFile<'_>> {
        let Some(file) = self.contents()? else {
            return Ok(OpenFile { owner: self, file: None, data: 0, index: unreadable_index() });
        };
        let parse = |offset, size| {
            let mut body = Vec::new();
            let read = record::read(&mut &read_at(&file, offset, size)?[..], &mut body);
            io::Result::Ok(read.and_then(|_| BlockIndex::parse(&body)).ok().map(|index| (size, index)))
        };
        let mut found = parse(0, HEADER as u64 + read_length(&file, 0)?)?;
        if found.is_none() {
            let end = self.summary.bytes.saturating_sub(TRAILER);
            let size = read_length(&file, end)?;
            found = parse(end.saturating_sub(size), size)?;
            let (file, offset) = (self.name(), 0);
            self.report(match found {
                Some(_) => FileDamage::Harmless { file, offset },
                None => FileDamage::Lost { file, offset, content: "all its contents".into() },
            });
        }
        let (data, index) = found.unwrap_or_else(|| (0, unreadable_index()));
        Ok(OpenFile { owner: self, file: Some(file), data, index })
    }

    /// Visits the selected entries while `visit` returns true, and returns false if it stopped early.
    pub fn entries(&self, selection: &Selection, mut visit: impl FnMut(Entry) -> bool) -> io::Result<bool> {
        let open = self.read()?;
        let blocks = open.index.of_kind(ENTRIES).filter(|one| selection.overlaps(&one.cursors, &one.times));
        for block in selection.order.arrange(blocks.collect()) {
            let mut entries = open.decode(block, entry_block::decode)?.unwrap_or_default();
            entries.retain(|entry| selection.contains(entry.cursor, entry.time));
            if !selection.order.arrange(entries).into_iter().all(&mut visit) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Drop for HistoryFile {
    fn drop(&mut self) {
        if self.is_discarded.load(SeqCst) {
            // If this fails, the next start removes it.
            _ = fs::remove_file(self.path.with_extension(DISCARDED));
        }
    }
}

fn unreadable_index() -> BlockIndex {
    BlockIndex { logged: Timestamp::MIN..=Timestamp::MIN, losses: Vec::new(), blocks: Vec::new() }
}

impl OpenFile<'_> {
    fn read_at(&self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        self.file.as_ref().map_or(Ok(Vec::new()), |file| read_at(file, offset, size))
    }

    /// Decodes a block. None if it is lost.
    pub fn decode<T>(
        &self,
        block: &Block,
        decode: impl FnOnce(&[u8]) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let offset = self.data + block.offset;
        let bytes = self.read_at(offset, block.size)?;
        let decoded = match salvage::first(&bytes) {
            Some(Piece::Intact(body)) => decode(&body[1..]).ok(),
            Some(Piece::Corrected(body)) => {
                self.owner.report(FileDamage::Harmless { file: self.owner.name(), offset });
                decode(&body[1..]).ok()
            }
            Some(Piece::Lost(_)) | None => None,
        };
        if decoded.is_none() {
            self.owner.report(FileDamage::Lost {
                file: self.owner.name(),
                offset,
                content: block.describe(),
            });
        }
        Ok(decoded)
    }
}
