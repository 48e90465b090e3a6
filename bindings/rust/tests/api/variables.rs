use shardwise::{
    Aggregation, Code, DType, Function, Layout, Mesh, Op, Result, Scope, Slice, Tensor, Variable,
};

use crate::{assert_fails, numbered};

#[test]
fn a_borrowed_snapshot_never_changes() -> Result<()> {
    let initial = numbered(&[3])?;
    let variable = Variable::new(&initial)?;
    let snapshot = variable.read_value()?;
    let borrowed = snapshot.as_slice::<i32>()?;
    variable.assign_add(&initial)?;
    variable.assign(&snapshot)?;
    variable.assign_sub(&Tensor::vector([5, 5, 5])?)?;
    assert_eq!((borrowed, initial.as_slice()?), (&[0, 1, 2][..], &[0, 1, 2][..]));
    assert_eq!(variable.read_value()?.to_vec::<i32>()?, [-5, -4, -3]);
    Ok(())
}

#[test]
fn updates_from_many_threads_all_land() -> Result<()> {
    let (variable, one) = (Variable::new(&Tensor::scalar(0)?)?, Tensor::scalar(1)?);
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| (0..250).for_each(|_| variable.assign_add(&one).unwrap()));
        }
    });
    assert_eq!(variable.read_value()?.item::<i32>()?, 1000);
    Ok(())
}

#[test]
fn the_scope_picks_the_component() -> Result<()> {
    let on = |device| Scope::with_device(device)?.run(|| Variable::new(&Tensor::scalar(1)?));
    let variable = Variable::distributed(&[on("CPU:0")?, on("CPU:1")?])?;
    Scope::with_device("CPU:1")?.run(|| variable.assign(&Tensor::scalar(5)?))?;
    assert_eq!(variable.read_value()?.item::<i32>()?, 1);
    assert!(variable.components()?[1].device().unwrap().ends_with("CPU:1"));
    variable.broadcast(&variable.reduce(Aggregation::Sum)?)?;
    assert_eq!(variable.components()?[1].read_value()?.item::<i32>()?, 6);
    Ok(())
}

#[test]
fn a_sharded_variable_takes_global_indices() -> Result<()> {
    let layout = Layout::parse(&Mesh::parse("x=2")?, "x~ceil")?;
    let count_up = Function::new(|((offset,), (extent,)): ((i64,), (i64,))| {
        Tensor::vector((offset..offset + extent).collect::<Vec<_>>())
    })?;
    let table = Variable::sharded(&layout, DType::I64, &[5], count_up)?;
    table.scatter_add(&Tensor::vector([4, 0, 4])?, &Tensor::scalar(10_i64)?)?;
    table.slice_assign(&[(2..4).into()], &Tensor::scalar(-1_i64)?)?;
    assert!(
        table
            .run(Op::ScatterMax, Some(&Tensor::scalar(1)?), Some(&Tensor::scalar(3_i64)?))?
            .is_none()
    );
    assert_eq!(
        table.slice_read(&[Slice::Range(None, None, -1)])?.to_vec::<i64>()?,
        [24, -1, -1, 3, 10]
    );
    assert_eq!(table.slice_read(&[Slice::NewAxis, Slice::Ellipsis, (-1).into()])?.shape(), [1]);
    assert_eq!((table.shape(), table.layout()?, table.device()), (vec![5], Some(layout), None));
    assert_fails(table.sparse_read(&Tensor::vector([5])?), Code::InvalidArgument, "5");
    Ok(())
}
