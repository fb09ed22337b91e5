//! Who is whose neighbour.

/// The size of each dimension and whether it wraps round. The last one varies fastest.
#[derive(Debug)]
pub(crate) struct Grid(pub Vec<(i32, bool)>);

#[derive(Debug)]
pub(crate) enum Topology {
    Cartesian(Grid),
    /// Every node's neighbours.
    Graph(Vec<Vec<i32>>),
    /// This rank's sources and destinations, and their weights if they have any.
    Distributed {
        ends: [Vec<i32>; 2],
        weights: Option<[Vec<i32>; 2]>,
    },
}

impl Grid {
    pub fn coordinates(&self, mut rank: i32) -> Vec<i32> {
        let mut coordinates = vec![0; self.0.len()];
        for (coordinate, &(size, _)) in coordinates.iter_mut().zip(&self.0).rev() {
            (*coordinate, rank) = (rank % size, rank / size);
        }
        coordinates
    }

    /// `None` beyond an edge that does not wrap.
    pub fn rank(&self, coordinates: impl IntoIterator<Item = i64>) -> Option<i32> {
        self.0.iter().zip(coordinates).try_fold(0, |rank, (&(size, wraps), at)| {
            let inside = at.rem_euclid(size.into());
            (wraps || inside == at).then(|| rank * size + inside as i32)
        })
    }

    /// The rank so many steps along a dimension, unless that is beyond an edge.
    pub fn step(&self, rank: i32, dimension: usize, steps: i64) -> Option<i32> {
        let mut coordinates: Vec<i64> = self.coordinates(rank).into_iter().map(i64::from).collect();
        coordinates[dimension] += steps;
        self.rank(coordinates)
    }
}

impl Topology {
    /// A rank's sources and destinations, in the order of a neighbourhood collective's blocks. A grid's edge
    /// has no neighbour.
    pub fn neighbours(&self, rank: i32) -> [Vec<Option<i32>>; 2] {
        let real = |ranks: &Vec<i32>| ranks.iter().copied().map(Some).collect();
        let both: Vec<_> = match self {
            Topology::Cartesian(grid) => (0..grid.0.len())
                .flat_map(|dimension| [-1, 1].map(|way| grid.step(rank, dimension, way)))
                .collect(),
            Topology::Graph(nodes) => real(&nodes[rank as usize]),
            Topology::Distributed { ends, .. } => return ends.each_ref().map(real),
        };
        [both.clone(), both]
    }
}
