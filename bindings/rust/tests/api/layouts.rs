use std::collections::HashSet;

use shardwise::{Axis, Code, Layout, Mesh, Picture, Reduction, ReshardPlan, Result, Split};

use crate::assert_fails;

#[test]
fn meshes() -> Result<()> {
    let mesh = Mesh::with_devices(&[("x", 1), ("y", 2)], &["GPU:3", "GPU:1"], "m")?;
    assert_eq!(mesh.to_string(), "m|x=1,y=2|0,1|0,1|GPU:3,GPU:1");
    assert_eq!(mesh.dims(), [("x".to_owned(), 1), ("y".to_owned(), 2)]);
    assert_eq!((mesh.coordinates(1)?, mesh.local_positions()), (vec![0, 1], vec![0, 1]));
    assert!(mesh.device(1)?.unwrap().ends_with("GPU:1"));
    assert_eq!(HashSet::from([mesh.to_string().parse()?, mesh, Mesh::parse("x=1,y=2")?]).len(), 2);
    assert_fails(Mesh::new(&[("x", usize::MAX)]), Code::InvalidArgument, "at most");
    assert_fails(Mesh::new(&[("x\0", 1)]), Code::InvalidArgument, "NUL");
    Ok(())
}

#[test]
fn every_option_reaches_the_layout() -> Result<()> {
    let mesh = Mesh::parse("w=2,x=2,y=2,z=2")?;
    let axes = [
        Axis {
            segments: Some(vec![2, 1]),
            unit: Some(4),
            split: Split::Replicate,
            ..Axis::over(&["y", "x"])
        },
        Axis { sizes: Some(vec![7, 3]), ..Axis::over(&["z"]) },
        Axis::default(),
    ];
    let layout = Layout::partial(&mesh, &axes, Reduction::Max, &["w"])?;
    assert_eq!(layout.format()?, "y+x@2:1/4~replicate,z[7:3],-;max:w");
    assert_eq!(layout.to_string().parse::<Layout>()?, layout);
    assert_eq!(Layout::from_proto(&layout.to_proto()?)?, layout);
    assert_eq!((layout.rank(), layout.num_shards(0)?, layout.mesh()?), (3, 4, mesh));
    assert_eq!(layout.local_shape(&[12, 10, 5], 1)?, [8, 3, 5]);
    assert_fails(layout.boxes(&[12, 9, 5], 0), Code::InvalidArgument, "add up to 10");
    Ok(())
}

#[test]
fn translation_and_pictures() -> Result<()> {
    let mesh = Mesh::parse("x=2,y=2")?;
    let layout = Layout::from_jax(&mesh, "P(None, 'x')", &[4, 4])?;
    assert_eq!(layout.to_torch(&[4, 4])?, "(Shard(dim=1), Replicate())");
    assert_eq!(
        Layout::from_torch(&mesh, "[S(1), R]", &[4, 4])?.to_jax(&[4, 4])?,
        "PartitionSpec(None, 'x')"
    );
    assert_eq!(layout.offset_to_shard()?, [[0, 0], [0, 0], [0, 1], [0, 1]]);
    assert!(layout.draw(&[4, 4], Picture::Svg)?.starts_with("<svg"));
    Ok(())
}

#[test]
fn a_plan_runs_on_the_callers_own_buffers() -> Result<()> {
    let shards = |layout: &Layout| -> Result<Vec<Vec<usize>>> {
        let shard = |position| {
            let boxes = layout.boxes(&[16], position)?;
            Ok(boxes.iter().flat_map(|b| b.offset[0]..b.offset[0] + b.extents[0]).collect())
        };
        (0..layout.num_positions()).map(shard).collect()
    };
    let source = Layout::parse(&Mesh::parse("x=2")?, "x@2:1:1")?;
    let target = Layout::parse(&Mesh::parse("x=3")?, "x~ceil")?;
    let plan = ReshardPlan::new(&[16], &source, &target)?;
    plan.validate()?;

    let (before, mut after) = (shards(&source)?, [vec![0; 6], vec![0; 6], vec![0; 4]]);
    let mut kept = 0;
    for t in plan.transfers()? {
        assert!(
            t.op.is_none()
                && plan.incoming(t.target)?.contains(&t)
                && plan.outgoing(t.source)?.contains(&t)
        );
        let from = &before[t.source][t.source_offset[0]..][..t.extents[0]];
        after[t.target][t.target_offset[0]..][..t.extents[0]].copy_from_slice(from);
        kept += if t.same_device { from.len() as u64 } else { 0 };
    }
    assert_eq!(after.to_vec(), shards(&target)?);
    assert_eq!((plan.cost(1)?.bytes_kept, plan.cost(1)?.bytes_moved), (kept, 16 - kept));
    Ok(())
}
