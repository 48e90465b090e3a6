use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use shardwise::{
    Code, DTensor, DType, Error, Function, Layout, Mesh, Reduction, Replica, Result, Scope, Tensor,
    TensorSpec, Value, Variable, replicate,
};

use crate::{assert_fails, numbered};

#[test]
fn every_kind_of_value_crosses_and_comes_back() -> Result<()> {
    let spec = |shape| Value::from(TensorSpec { dtype: DType::F16, shape });
    let nest = Value::dict([
        ("leaves", ((), true, -1, 0.5, "é\0", vec![0_u8, 255], Value::Opaque(vec![1])).into()),
        ("specs", vec![spec(None), spec(Some(vec![])), spec(Some(vec![None, Some(3)]))].into()),
        (
            "objects",
            (numbered(&[2])?, Variable::new(&numbered(&[])?)?, Function::from_name("f")?).into(),
        ),
        ("", Value::Tuple(vec![])),
    ]);
    let back: Value = Function::new(|(x,): (Value,)| Ok(x))?.call((&nest,))?;
    assert_eq!(format!("{back:?}"), format!("{nest:?}"));
    Ok(())
}

#[test]
fn errors_panics_and_wrong_arguments_become_errors() -> Result<()> {
    let function = Function::new(|(n,): (i64,)| match n {
        0 => Err(Error::new(Code::DataLoss, "gone")),
        1 => panic!("at {n}"),
        2 => std::panic::panic_any(n),
        _ => Ok(n),
    })?;
    assert_fails(function.call::<i64>((0,)), Code::DataLoss, "gone");
    assert_fails(function.call::<i64>((1,)), Code::Unknown, "panicked: at 1");
    assert_fails(function.call::<i64>((2,)), Code::Unknown, "panicked");
    assert_fails(function.call::<i64>(("3",)), Code::InvalidArgument, "expected i64");
    assert_fails(function.call::<i64>((3, 4)), Code::InvalidArgument, "a tuple of 1");
    assert_eq!(function.call::<i64>((3,))?, 3);
    Ok(())
}

#[test]
fn a_closure_is_dropped_with_its_last_holder_even_if_that_panics() -> Result<()> {
    struct Bomb(Arc<Variable>);

    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in drop");
        }
    }

    let variable = Arc::new(Variable::new(&Tensor::scalar(7)?)?);
    let bomb = Bomb(Arc::clone(&variable));
    Function::register("dropped", move |()| bomb.0.read_value())?;
    assert_eq!(Function::from_name("dropped")?.call::<Tensor>(())?.item::<i32>()?, 7);
    assert_eq!(Arc::strong_count(&variable), 2);
    Function::unregister("dropped")?;
    assert_eq!(Arc::strong_count(&variable), 1);
    assert_fails(Function::from_name("dropped")?.call::<()>(()), Code::NotFound, "dropped");
    Ok(())
}

#[test]
fn a_scope_is_left_after_a_panic() -> Result<()> {
    let scope = Scope::with_device("CPU:3")?;
    assert!(scope.run(|| Scope::current()?.device())?.ends_with("CPU:3"));
    assert!(std::panic::catch_unwind(|| scope.run::<()>(|| panic!("inside"))).is_err());
    assert!(Scope::current()?.device()?.ends_with("CPU:0"));
    Ok(())
}

#[test]
fn replicas_borrow_and_run_every_collective() -> Result<()> {
    let mesh = Mesh::parse("x=2,y=2")?;
    let input = DTensor::from_array(&numbered(&[8])?, &Layout::parse(&mesh, "x+y")?)?;
    let calls = AtomicUsize::new(0);
    let results = replicate(&mesh, (input,), |replica, (mine,): (Tensor,)| {
        calls.fetch_add(1, Ordering::Relaxed);
        replica.barrier(&[])?;
        let results = [
            replica.all_reduce(&mine, Reduction::Max, &[])?,
            replica.all_gather(&mine, 0, &["x"])?,
            replica.reduce_scatter(&mine, Reduction::Sum, 0, &["y"])?,
            replica.all_to_all(&mine, 0, 0, &["y"])?,
            replica.broadcast((replica.id() == 2).then_some(&mine), 2, &[])?,
        ];
        Ok((
            replica.coordinates(),
            results.iter().map(Tensor::to_vec::<i32>).collect::<Result<Vec<_>>>()?,
        ))
    })?;
    assert_eq!(calls.into_inner(), 4);
    assert_eq!(results[1].0, [0, 1]);
    assert_eq!(results[1].1, [vec![6, 7], vec![2, 3, 6, 7], vec![4], vec![1, 3], vec![4, 5]]);
    assert!(Replica::current()?.is_none());
    Ok(())
}

#[test]
fn a_replicas_panic_frees_the_others() -> Result<()> {
    let outcome = replicate(&Mesh::parse("x=3")?, (), |replica, ()| {
        assert_ne!(replica.id(), 1, "unlucky");
        replica.barrier(&[])
    });
    assert_fails(outcome, Code::Unknown, "unlucky");
    Ok(())
}
