from gpushape.io.partial import PieceOptions as PieceOptions
