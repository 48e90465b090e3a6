use shardwise::{Code, DTensor, DType, Distribution, Layout, Mesh, Random, Result, Tensor};

use crate::{assert_fails, numbered};

#[test]
fn a_vector_is_taken_over_without_a_copy() -> Result<()> {
    let elements = vec![1.5_f32; 6];
    let address = elements.as_ptr();
    let tensor = Tensor::from_vec(&[2, 3], elements)?;
    assert_eq!(tensor.as_slice::<f32>()?.as_ptr(), address);
    assert_eq!((tensor.dtype()?, tensor.shape()), (DType::F32, vec![2, 3]));
    assert!(Tensor::from_vec::<u64>(&[3, 0], Vec::new())?.as_slice::<u64>()?.is_empty());
    Ok(())
}

#[test]
fn wrong_types_and_sizes_are_errors() -> Result<()> {
    assert_fails(Tensor::from_vec(&[2, 2], vec![1_u8]), Code::InvalidArgument, "do not fill");
    assert_fails(
        Tensor::from_vec(&[1 << 32, 1 << 32], Vec::<u8>::new()),
        Code::InvalidArgument,
        "fill",
    );
    assert_fails(Tensor::from_bytes(DType::F32, &[2], &[]), Code::InvalidArgument, "");
    assert_fails(numbered(&[2])?.as_slice::<f32>(), Code::InvalidArgument, "I32, not F32");
    assert_fails(numbered(&[2])?.item::<i32>(), Code::InvalidArgument, "one element");
    Ok(())
}

#[test]
fn dtypes_that_rust_lacks_go_through_bytes_or_a_cast() -> Result<()> {
    let one = Tensor::from_bytes(DType::BF16, &[], &[0x80, 0x3F])?;
    assert_eq!(one.cast(DType::F32)?.item::<f32>()?, 1.0);
    assert_eq!(Tensor::zeros(DType::Bool, &[2])?.to_bytes()?, [0, 0]);
    Ok(())
}

#[test]
fn components_outlive_their_tensor() -> Result<()> {
    let rows = Layout::parse(&Mesh::parse("x=2")?, "x~ceil,-")?;
    let columns = Layout::parse(&Mesh::parse("x=4")?, "-,x")?;
    let parts =
        DTensor::from_array(&numbered(&[3, 4])?, &rows)?.relayout(&columns)?.components()?;
    assert_eq!(parts[1].to_vec::<i32>()?, [1, 5, 9]);

    let joined = DTensor::from_parts(&parts, &columns, &[3, 4])?;
    drop(parts);
    assert_eq!((joined.shape(), joined.layout()?), (vec![3, 4], columns));
    assert_eq!(joined.to_array()?.to_bytes()?, numbered(&[3, 4])?.to_bytes()?);
    assert_fails(joined.component(4), Code::OutOfRange, "");
    Ok(())
}

#[test]
fn random_values_do_not_depend_on_the_layout() -> Result<()> {
    let random = Random::new(Distribution::Uniform, DType::F32, [1, 2], 5, 6.0)?;
    let whole = random.tensor(&[7])?.to_vec::<f32>()?;
    let sharded = random.dtensor(&[7], &Layout::parse(&Mesh::parse("x=3")?, "x~balanced")?)?;
    assert_eq!(sharded.to_array()?.to_vec::<f32>()?, whole);
    assert!(whole.iter().all(|x| (5.0..6.0).contains(x)) && whole[0] != whole[1]);
    Ok(())
}
