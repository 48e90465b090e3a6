//! Reads Parquet files as a shuffled dataset, with a part for each row group:
//!
//! ```text
//! cargo run -- id name tags FILE...
//! ```
//!
//! `id` names a column of `i64`, `name` one of strings, and `tags` one of lists. It prints what it
//! saw in an epoch.

use std::error::Error;
use std::fs::File;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use shardwise::{ArrowOptions, Code, Dataset, Part, Ragged, Strings, Tensor, Value};

struct RowGroup {
    path: String,
    footer: ArrowReaderMetadata,
    number: usize,
}

/// Decodes the named columns, and hands them over through Arrow's C stream interface.
fn decode(group: &RowGroup, columns: &[String]) -> shardwise::Result<Dataset> {
    let file = File::open(&group.path)?;
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, group.footer.clone());
    let mask = ProjectionMask::columns(builder.parquet_schema(), columns.iter().map(|c| &c[..]));
    let reader = builder
        .with_projection(mask)
        .with_row_groups(vec![group.number])
        .with_batch_size(1 << 20)
        .build()
        .map_err(|error| {
            shardwise::Error::new(Code::DataLoss, format!("{}: {error}", group.path))
        })?;
    let mut stream = FFI_ArrowArrayStream::new(Box::new(reader));
    // SAFETY: it is an ArrowArrayStream, which does nothing on drop once it has been taken over.
    unsafe { Dataset::from_arrow((&raw mut stream).cast(), &ArrowOptions::default()) }
}

fn from_parquet(paths: &[String], columns: Vec<String>) -> Result<Dataset, Box<dyn Error>> {
    let (mut parts, mut groups) = (Vec::new(), Vec::new());
    for path in paths {
        let file = File::open(path)?;
        let footer = ArrowReaderMetadata::load(&file, Default::default())?;
        for (number, group) in footer.metadata().row_groups().iter().enumerate() {
            parts.push(
                Part::new(group.num_rows().try_into()?).file(path).stamp(file.metadata()?.len()),
            );
            groups.push(RowGroup { path: path.clone(), footer: footer.clone(), number });
        }
    }
    Ok(Dataset::from_parts(&parts, move |part| decode(&groups[part], &columns))?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [id, name, tags, paths @ ..] = &arguments[..] else {
        return Err("give the names of three columns, and then the files".into());
    };
    let batches =
        from_parquet(paths, arguments[..3].to_vec())?.shuffle(0, None)?.batch(256, false)?;
    let (mut rows, mut sum, mut bytes, mut items) = (0, 0, 0, 0);
    for batch in batches.elements::<Value>()? {
        let batch = batch?;
        let ids = batch.field::<Tensor>(id)?.to_vec::<i64>()?;
        rows += ids.len();
        sum += ids.iter().sum::<i64>();
        bytes += batch.field::<Strings>(name)?.data().shape()[0];
        items += batch.field::<Ragged>(tags)?.offsets().as_slice::<i64>()?[ids.len()];
    }
    println!("{rows} rows, ids that sum to {sum}, {bytes} bytes of names, {items} tags");
    Ok(())
}
