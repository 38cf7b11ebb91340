//! A table as a Parquet file.

use std::io::{self, Write};
use std::sync::Arc;

use eventloom_connectors::{CellType, Table};
use eventloom_model::Timestamp;
use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;

/// The approximate number of cells in a row group. A group is held in memory until it is complete.
const GROUP_CELLS: usize = 2_000_000;

/// One column of a row group.
#[derive(Default)]
struct Cells {
    /// The texts of those that have a value, one after another, and where each ends.
    texts: String,
    ends: Vec<usize>,
    /// By row: 1 if it has a value.
    levels: Vec<i16>,
}

pub fn write(table: Table, out: impl Write + Send) -> io::Result<()> {
    let (fields, kinds): (Vec<_>, Vec<_>) =
        table.columns().into_iter().map(|(name, kind)| (field(&name, kind), kind)).unzip();
    let schema = Type::group_type_builder("eventloom")
        .with_fields(fields.into_iter().collect::<Result<_>>()?)
        .build()?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(out, schema.into(), properties.into())?;
    let mut columns: Vec<Cells> = kinds.iter().map(|_| Cells::default()).collect();
    table.visit_rows(|row| {
        columns.iter_mut().zip(row).for_each(|(column, cell)| column.push(cell));
        if columns[0].levels.len() * columns.len() >= GROUP_CELLS {
            write_group(&mut file, &mut columns, &kinds)?;
        }
        Ok(())
    })?;
    if !columns[0].levels.is_empty() {
        write_group(&mut file, &mut columns, &kinds)?;
    }
    Ok(file.close().map(drop)?)
}

fn field(name: &str, kind: CellType) -> Result<Arc<Type>> {
    let (physical, meaning) = match kind {
        CellType::Number => (Physical::DOUBLE, ConvertedType::NONE),
        CellType::Bool => (Physical::BOOLEAN, ConvertedType::NONE),
        CellType::Time => (Physical::INT64, ConvertedType::TIMESTAMP_MILLIS),
        CellType::Text => (Physical::BYTE_ARRAY, ConvertedType::UTF8),
    };
    let builder = Type::primitive_type_builder(name, physical).with_repetition(Repetition::OPTIONAL);
    builder.with_converted_type(meaning).build().map(Arc::new)
}

fn write_group(
    file: &mut SerializedFileWriter<impl Write + Send>,
    columns: &mut [Cells],
    kinds: &[CellType],
) -> Result<()> {
    let mut group = file.next_row_group()?;
    for (cells, kind) in columns.iter_mut().map(std::mem::take).zip(kinds) {
        let mut column = group.next_column()?.expect("the schema has a field for each column");
        match kind {
            CellType::Number => {
                cells.write::<DoubleType>(&mut column, |text| text.parse().unwrap_or(f64::NAN))
            }
            CellType::Bool => cells.write::<BoolType>(&mut column, |text| text == "true"),
            CellType::Time => {
                cells.write::<Int64Type>(&mut column, |text| Timestamp::parse(text).unwrap_or_default().0)
            }
            CellType::Text => cells.write::<ByteArrayType>(&mut column, |text| ByteArray::from(text)),
        }?;
        column.close()?;
    }
    group.close().map(drop)
}

impl Cells {
    fn push(&mut self, text: &str) {
        self.levels.push(i16::from(!text.is_empty()));
        if !text.is_empty() {
            self.texts.push_str(text);
            self.ends.push(self.texts.len());
        }
    }

    fn write<T: DataType>(
        &self,
        column: &mut SerializedColumnWriter,
        value: impl Fn(&str) -> T::T,
    ) -> Result<()> {
        let starts = [&0].into_iter().chain(&self.ends);
        let values: Vec<_> =
            starts.zip(&self.ends).map(|(start, end)| value(&self.texts[*start..*end])).collect();
        column.typed::<T>().write_batch(&values, Some(&self.levels), None).map(drop)
    }
}
