//! Moves a matrix from rows to columns across the ranks of an MPI job: `mpiexec -n 2 ranks`.

use shardwise::{DTensor, Group, Layout, Mesh, Result, Tensor};

fn main() -> Result<()> {
    // SAFETY: only this thread uses the group.
    let world = unsafe { Group::mpi_world() }?;
    let (rank, size) = (world.rank(), world.size() as usize);
    let mesh = Mesh::new(&[("x", size)])?.on_group(&world, &[])?;

    let my_row = Tensor::from_vec(&[1, size], (10 * rank..).take(size).collect())?;
    let rows = DTensor::from_parts(&[my_row], &Layout::parse(&mesh, "x,-")?, &[size, size])?;
    let my_column = rows.relayout(&Layout::parse(&mesh, "-,x")?)?.component(0)?;
    println!("rank {rank} has {:?}", my_column.as_slice::<i32>()?);
    world.barrier()
}
