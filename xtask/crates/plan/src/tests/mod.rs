//! Selection and planning on a made-up machine: no file is read, and no process starts.

mod drawing;
mod planning;
mod selection;
mod world;
