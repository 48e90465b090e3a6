use shardwise::{
    Code, DType, Distribution, Layout, Mesh, Missing, Optimizer, Pooling, Result, Table,
    TableOptions, Tensor, Value, Variable, hash_strings, pull, random_initializer, restore, save,
};

use crate::{Folder, assert_fails};

fn floats(shape: &[usize], elements: &[f32]) -> Result<Tensor> {
    Tensor::from_vec(shape, elements.to_vec())
}

#[test]
fn a_pull_pools_and_its_push_sums_repeats() -> Result<()> {
    let sgd = Optimizer::sgd(0.5, 0.0, 0.0)?;
    let table = Table::new(1, &TableOptions::default().optimizer(&sgd).initializer(1.0))?;
    let bias = Variable::with_optimizer(&floats(&[2], &[0.0, 0.0])?, &sgd)?;
    let (keys, ends) = (Tensor::vector([7, -1, 7_i64])?, Tensor::vector([0, 2, 3_i64])?);
    let weights = floats(&[3], &[1.0, 2.0, 4.0])?;
    let bags = table.bags(&keys, Pooling::Sum).offsets(&ends).include_last_offset();
    let pulled = pull(&[bags.weights(&weights).named("tags"), bias.whole()])?;
    assert_eq!(pulled.values()?[0].to_vec::<f32>()?, [3.0, 4.0]);

    let (ones, nan) = (floats(&[2, 1], &[1.0, 1.0])?, floats(&[2, 1], &[1.0, f32::NAN])?);
    assert_fails(pulled.push(&[Some(&nan), None]), Code::InvalidArgument, "'tags'");
    pulled.push(&[Some(&ones), Some(&floats(&[2], &[2.0, -2.0])?)])?;
    assert_fails(pulled.push(&[Some(&ones), None]), Code::FailedPrecondition, "already");
    let (all_keys, rows) = table.export()?;
    assert_eq!((all_keys.to_vec()?, rows.to_vec()?), (vec![-1, 7_i64], vec![0.0, -1.5_f32]));
    assert_eq!((bias.read_value()?.to_vec()?, bias.steps()?), (vec![-1.0, 1.0_f32], 1));
    Ok(())
}

#[test]
fn a_table_admits_evicts_and_is_restored() -> Result<()> {
    let options = TableOptions::default()
        .name("words")
        .optimizer(&Optimizer::row_wise_adagrad(0.1, 1e-10, 0.0)?)
        .initializer(random_initializer(Distribution::Uniform, [1, 2], 5.0, 6.0)?)
        .dtype(DType::F32)
        .min_count(2)
        .ttl(9)
        .max_rows(1);
    let (table, keys) = (Table::new(1, &options)?, hash_strings(["a", "a", "b", "b", ""])?);
    assert_eq!(keys.to_vec::<i64>()?[4], 0x2D06_8005_38D3_94C2);
    assert!(table.lookup(&keys)?.to_vec::<f32>()?.iter().all(|x| (5.0..6.0).contains(x)));
    table.apply_gradients(&floats(&[5, 1], &[1.0; 5])?, &keys)?;
    table.set_learning_rate(0.25)?;
    let status = table.status()?;
    assert_eq!((status.rows, status.counted, status.admissions, status.evictions), (1, 1, 2, 1));
    assert_fails(table.rows(&keys).missing(Missing::Error).read(), Code::NotFound, "'words'");

    let (folder, twin) = (Folder::new("tables")?, Table::new(1, &options)?);
    save(folder.0.join("saved"), Value::dict([("t", table.clone().into())]))?;
    restore::<Value>(folder.0.join("saved"), Value::dict([("t", twin.clone().into())]))?;
    assert_eq!(twin.slots()?["accumulator"].to_vec::<f32>()?, [4.0]);
    assert_eq!(twin.status()?.learning_rate, Some(0.25));
    twin.remove(&keys)?;
    twin.assign(&Tensor::scalar(3_i64)?, &floats(&[1], &[8.0])?)?;
    assert_eq!(twin.contains(&Tensor::vector([3, 4_i64])?)?.to_bytes()?, [1, 0]);
    assert_fails(Table::new(1, &options.ttl(0)), Code::InvalidArgument, "positive");
    Ok(())
}

#[test]
fn a_sharded_variable_takes_gradients_by_rows() -> Result<()> {
    let layout = Layout::parse(&Mesh::new(&[("x", 2)])?, "x")?;
    let adam = Optimizer::adam(0.5, (0.5, 0.75), 1e-8, 0.0)?;
    let variable = Variable::sharded_with_optimizer(&layout, DType::F32, &[4], (), &adam)?;
    variable.set_learning_rate(1.0)?;
    variable.apply_gradients(&floats(&[2], &[1.0, 3.0])?, Some(&Tensor::vector([3, 3_i64])?))?;
    assert_eq!(variable.read_value()?.to_vec::<f32>()?, [0.0, 0.0, 0.0, -1.0]);
    assert_eq!(variable.slots()?["first_moment"].to_vec::<f32>()?, [0.0, 0.0, 0.0, 2.0]);
    assert_eq!(variable.learning_rate()?, 1.0);
    assert_eq!(variable.optimizer_settings()?.field::<f64>("lr")?, 0.5);
    assert_fails(Optimizer::ftrl(0.0, 0.0, 0.0, 0.1), Code::InvalidArgument, "learning rate");
    Ok(())
}
