use shardwise::{
    AutoShardPolicy, Cardinality, Code, DType, Dataset, Result, Tensor, TensorSpec, Value,
};

use crate::{Folder, assert_fails, numbered};

fn numbers(elements: impl Iterator<Item = Result<Tensor>>) -> Result<Vec<i64>> {
    elements.map(|element| element?.item()).collect()
}

#[test]
fn batches_of_a_nest() -> Result<()> {
    let batches = Dataset::from_numpy((numbered(&[5, 2])?, numbered(&[5])?))?.batch(2, false)?;
    assert_eq!(batches.cardinality()?, Cardinality::Finite(3));
    assert_eq!(batches.repeat(None)?.cardinality()?, Cardinality::Infinite);
    let (spec, _): (TensorSpec, TensorSpec) = batches.element_spec()?;
    assert_eq!(spec, TensorSpec { dtype: DType::I32, shape: Some(vec![None, Some(2)]) });
    let (rows, labels): (Tensor, Tensor) = batches.at(2)?;
    assert_eq!((rows.to_vec::<i32>()?, labels.to_vec::<i32>()?), (vec![8, 9], vec![4]));
    Ok(())
}

#[test]
fn an_epoch_is_one_pass_of_a_repeat() -> Result<()> {
    let shuffled = Dataset::range(0, 9, 1)?.shuffle(0, None)?;
    let second_pass = shuffled.repeat(Some(2))?.skip(9)?;
    assert_eq!(numbers(shuffled.epoch(1)?.elements()?)?, numbers(second_pass.elements()?)?);
    Ok(())
}

#[test]
fn closures_run_on_a_prefetch_thread() -> Result<()> {
    let odd_squares = Dataset::from_generator(|| (0_i64..8).map(Tensor::scalar))?
        .filter(|(n,): (Tensor,)| Ok(n.item::<i64>()? % 2 == 1))?
        .map(|(n,): (Tensor,)| Ok(n.item::<i64>()?.pow(2)))?
        .prefetch(2)?;
    assert_eq!(odd_squares.cardinality()?, Cardinality::Unknown);
    assert_eq!(numbers(odd_squares.repeat(Some(2))?.skip(3)?.take(3)?.elements()?)?, [49, 1, 9]);
    Ok(())
}

#[test]
fn a_panic_is_one_error_and_not_the_end() -> Result<()> {
    let dataset = Dataset::range(0, 5, 1)?.map(|(n,): (Tensor,)| {
        assert_ne!(n.item::<i64>()?, 2, "bad row");
        Ok(n)
    })?;
    let mut elements: Vec<Result<Tensor>> = dataset.elements()?.collect();
    assert_eq!(elements.len(), 3);
    assert_fails(elements.remove(2), Code::Unknown, "bad row");
    Ok(())
}

#[test]
fn a_saved_position_resumes_a_shuffle() -> Result<()> {
    let dataset = Dataset::range(0, 20, 1)?.shuffle(7, None)?;
    let (first, second) = (dataset.iterate()?, dataset.iterate()?);
    let mut seen = numbers(first.elements().take(8))?;
    second.restore(&first.save()?)?;
    seen.extend(numbers(second.elements())?);
    assert_eq!(seen, numbers(dataset.elements()?)?);
    assert!(!seen.is_sorted());
    assert_fails(second.get_next::<Tensor>(), Code::OutOfRange, "");
    Ok(())
}

#[test]
fn the_other_stages() -> Result<()> {
    let joined = Dataset::range(0, 3, 1)?.concatenate(&Dataset::range(10, 13, 1)?)?;
    assert_eq!(numbers(joined.batch(4, true)?.unbatch()?.elements()?)?, [0, 1, 2, 10]);
    assert_eq!(numbers(joined.auto_shard(AutoShardPolicy::Data, 3, 1)?.elements()?)?, [1, 11]);
    let zipped = Dataset::zip(&[joined.clone(), joined.skip(1)?])?.enumerate(5)?;
    let (count, (a, b)): (Tensor, (Tensor, Tensor)) = zipped.at(2)?;
    assert_eq!(numbers([count, a, b].into_iter().map(Ok))?, [7, 2, 10]);

    let folder = Folder::new("npy")?;
    let path = folder.0.join("rows.npy");
    shardwise::save(&path, Value::dict([("rows", Tensor::vector([4_i64, 5])?.into())]))?;
    assert_eq!(
        numbers(Dataset::from_npy(vec![path.to_str().unwrap(); 2])?.elements()?)?,
        [4, 5, 4, 5]
    );
    Ok(())
}
