//! The README and the pages of the manual, as Markdown.

use std::path::Path;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Page {
    /// Its path from the root of the repository.
    pub name: String,
    pub text: String,
}

impl Page {
    pub fn read(name: &str) -> Self {
        Self { name: name.to_owned(), text: std::fs::read_to_string(Path::new(ROOT).join(name)).unwrap() }
    }

    pub fn all() -> Vec<Self> {
        let files = Path::new(ROOT).join("docs").read_dir().unwrap();
        let names = files.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
        let names = names.filter(|name| name.ends_with(".md")).chain(["README.md".to_owned()]);
        names.map(|name| Self::read(&name)).collect()
    }

    /// The language and the text of each fenced block.
    pub fn blocks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.text.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
    }

    fn prose(&self) -> impl Iterator<Item = &str> {
        self.text.split("\n```").step_by(2)
    }

    pub fn links(&self) -> impl Iterator<Item = &str> {
        self.prose().flat_map(|text| text.split("](").skip(1)).map(|rest| rest.split(')').next().unwrap())
    }

    /// As GitHub makes them of the headings.
    pub fn anchors(&self) -> impl Iterator<Item = String> {
        let headings = self.prose().flat_map(str::lines).filter(|line| line.starts_with('#'));
        headings.map(|line| {
            let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            title.replace(|sign: char| !sign.is_alphanumeric() && !"-_".contains(sign), "")
        })
    }
}
