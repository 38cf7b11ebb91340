//! The experiments' plots, as SVG.

pub mod bars;
pub mod lines;
pub mod timeline;

use std::path::PathBuf;

use eventloom_model::BadInput;

use crate::files::unwritable;

#[derive(clap::Args)]
pub struct Plots {
    /// The folder to write the plots to, as SVG
    #[arg(long = "plots", value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

impl Plots {
    /// Called before an experiment, so that a wrong path does not waste it.
    pub fn prepare(&self) -> Result<(), BadInput> {
        std::fs::create_dir_all(&self.folder).map_err(|error| unwritable(&self.folder, &error))
    }

    pub fn save(&self, name: &str, picture: &str) -> Result<(), BadInput> {
        let path = self.folder.join(format!("{name}.svg"));
        std::fs::write(&path, picture).map_err(|error| unwritable(&path, &error))?;
        eprintln!("the plot is in {}", path.display());
        Ok(())
    }
}

/// The start of a picture, with its title.
fn heading(title: &str, width: f64, height: f64) -> String {
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n<text x='20' y='28' font-size='16' font-weight='bold'>{title}</text>\n"
    )
}

/// One entry of the legend below the title.
fn swatch(x: usize, colour: &str, name: &str) -> String {
    format!(
        "<rect x='{x}' y='41' width='12' height='12' fill='{colour}'/><text x='{}' y='51'>{name}</text>\n",
        x + 17
    )
}
