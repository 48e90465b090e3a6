use shardwise::{
    AutoShardPolicy, Code, DType, Dataset, Error, Function, Items, Part, Pooling, Ragged,
    RaggedSpec, Result, Strings, Table, TableOptions, Tensor, Value, hash_strings,
};

use crate::assert_fails;

fn lists(values: impl Into<Value>, offsets: &[i64]) -> Result<Ragged> {
    Ragged::new(values, &Tensor::vector(offsets)?)
}

#[test]
fn strings_and_lists_pass_through_a_map_of_rows() -> Result<()> {
    let columns =
        (Strings::new(["a", "", "zoë"])?, lists(Tensor::vector([1, 2, 3])?, &[0, 1, 1, 3])?);
    let batches = Dataset::from_numpy(columns)?.map(|row: Value| Ok(row))?.batch(3, false)?;
    let (names, tags): (Strings, Ragged) = batches.at(0)?;
    assert_eq!(names.to_strings()?, ["a", "", "zoë"]);
    assert_eq!(tags.offsets().to_vec::<i64>()?, [0, 1, 1, 3]);
    let specs: (RaggedSpec, RaggedSpec) = batches.element_spec()?;
    let expected =
        RaggedSpec { items: Items::Numbers(DType::I32), shape: vec![None, None], ragged_rank: 1 };
    assert_eq!((specs.0.items, specs.1), (Items::Text, expected));
    let (name, row): (String, Tensor) = batches.unbatch()?.at(2)?;
    assert_eq!((&name[..], row.to_vec::<i32>()?), ("zoë", vec![2, 3]));
    assert_fails(lists(row, &[0, 1]), Code::InvalidArgument, "n + 1 offsets");
    Ok(())
}

#[test]
fn lists_of_strings_are_bags() -> Result<()> {
    let table = Table::new(1, &TableOptions::default())?;
    table.assign(&hash_strings(["a", "b"])?, &Tensor::from_vec(&[2, 1], vec![1.0_f32, 10.0])?)?;
    let words = lists(Strings::new(["a", "b", "a"])?, &[0, 2, 2, 3])?;
    assert_fails(table.ragged_bags(&words, Pooling::Sum), Code::InvalidArgument, "hash");
    let sums = table.ragged_bags(&words.hash()?, Pooling::Sum)?.read()?;
    assert_eq!(sums.to_vec::<f32>()?, [11.0, 0.0, 1.0]);
    Ok(())
}

#[test]
fn a_column_goes_to_arrow_and_back() -> Result<()> {
    let (mut schema, mut array) = ([0_u64; 9], [0_u64; 10]);
    let (schema, array) = (schema.as_mut_ptr().cast(), array.as_mut_ptr().cast());
    let given = Strings::binary([&b"\xff"[..], b"ab"])?;
    unsafe { Value::from(&given).to_arrow(schema, array) }?;
    let back: Strings = unsafe { Value::from_arrow(schema, array) }?.get()?;
    assert!(back.is_binary());
    assert_eq!(back.to_slices()?, given.to_slices()?);
    assert_eq!(back.to_slices()?[0].as_ptr(), given.to_slices()?[0].as_ptr());
    Ok(())
}

#[test]
fn parts_shard_by_file_with_equal_steps() -> Result<()> {
    let parts = [Part::new(6).file("long"), Part::new(2).file("short")];
    let open = |part: usize| Tensor::vector(vec![part as i64; [6, 2][part]]);
    let steps = Dataset::from_parts(&parts, open)?.batch(2, false)?;
    let steps = steps.distribute(AutoShardPolicy::File, 2, 1, 1, true)?;
    let rows: Result<Vec<_>> =
        steps.elements::<(Tensor,)>()?.map(|s| Ok(s?.0.shape()[0])).collect();
    assert_eq!(rows?, [1, 1, 0, 0, 0, 0]);
    Ok(())
}

#[test]
fn failed_calls_of_a_parallel_map_are_skipped_and_counted() -> Result<()> {
    let odd = Function::new(|(n,): (Tensor,)| match n.item::<i64>()? {
        n if n % 2 == 0 => Err(Error::new(Code::InvalidArgument, "even")),
        n => Ok(n),
    })?;
    let kept =
        Dataset::range(0, 7, 1)?.map_parallel(&odd, (), 3)?.ignore_errors(None)?.iterate()?;
    let numbers: Result<Vec<i64>> = kept.elements::<Tensor>().map(|n| n?.item()).collect();
    assert_eq!((numbers?, kept.ignored_errors()?), (vec![1, 3, 5], 4));
    Ok(())
}
