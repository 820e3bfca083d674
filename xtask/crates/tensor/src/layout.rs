//! Elements that are not stored one after the other in the order in which they are wanted.

/// Walks a tensor's bytes in the order of some axes.
pub struct Gather {
    axes: Vec<Axis>,
    offset: usize,
    element_size: usize,
}

struct Axis {
    size: usize,
    stride: usize,
    at: usize,
}

impl Gather {
    /// For a tensor in Fortran order that is wanted in C order.
    pub fn new(shape: &[usize], element_size: usize) -> Gather {
        let (mut axes, mut stride) = (Vec::new(), element_size);
        for &size in shape {
            axes.push(Axis { size, stride, at: 0 });
            stride *= size;
        }
        axes.reverse();
        Gather { axes, offset: 0, element_size }
    }

    /// Fills `block` with the next elements of `data`.
    pub fn read(&mut self, data: &[u8], block: &mut [u8]) {
        for element in block.chunks_exact_mut(self.element_size) {
            element.copy_from_slice(&data[self.offset..self.offset + self.element_size]);
            for axis in &mut self.axes {
                axis.at += 1;
                self.offset += axis.stride;
                if axis.at < axis.size {
                    break;
                }
                axis.at = 0;
                self.offset -= axis.size * axis.stride;
            }
        }
    }
}

/// Gives each of the four-bit elements in the first half of `block` a byte of its own. The low bits come first.
pub fn unpack_nibbles(block: &mut [u8]) {
    for index in (0..block.len()).rev() {
        block[index] = block[index / 2] >> (4 * (index % 2)) & 0xf;
    }
}
